package tree

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"ndfs/internal/formats"
	"ndfs/remote"
)

// Container shows a file of tensors or records, or a set of shards, as a directory. It
// keeps no index and no open file. Each call asks the catalog for the current version.
type Container struct {
	Attr
	tree *Tree
	// path is the container's file. If isSet is true, it is the set's leader, such as
	// the manifest or the first shard.
	path  string
	isSet bool
	// namedByUser is true if a user's path named that file itself. It is false if a
	// folder made the container for one of its entries.
	namedByUser bool
	// absent, if set, is the path of the real entry that would take the container's place.
	absent string
}

// contents is the tensors or the records of one version of a container. It keeps the
// index in memory, so it should not be stored for long.
type contents interface {
	// files returns the source files of the container.
	files() []remote.Info
	list() Listing
	lookup(ctx context.Context, name string) (Node, error)
	// meta looks up the entries of .ndfs that need the index, such as index.json.
	meta(ctx context.Context, parent ID, name string) (Node, error)
	describe() Description
	verify(ctx context.Context, progress func(n int64)) error
}

// URL returns the container's location, as a user would write it.
func (c *Container) URL() string { return c.tree.catalog.URL(c.path) }

// IsSet reports whether the container is a set of shards.
func (c *Container) IsSet() bool { return c.isSet }

// urlOf returns the URL of an entry in the container, for error messages.
func (c *Container) urlOf(names ...string) string {
	dir := c.URL()
	if c.isSet {
		set, _ := formats.SetLedBy(path.Base(c.path))
		dir = c.tree.catalog.URL(path.Join(path.Dir(c.path), set))
	}
	return dir + "/" + path.Join(names...)
}

func (c *Container) contents(ctx context.Context) (contents, error) {
	if c.absent != "" {
		// A load would otherwise stop for a round trip each time the kernel looks the name up again.
		c.tree.catalog.ExpectStat(c.absent)
	}
	index := c.tree.catalog.Index
	if c.isSet {
		index = c.tree.catalog.SetIndex
	}
	ix, err := index(ctx, c.path)
	if err != nil {
		return nil, unreadable(err)
	}
	if ix.HoldsRecords {
		current, err := c.records(ctx)
		return current, unreadable(err)
	}
	return newTensors(c, ix), nil
}

// Lookup implements Dir.
func (c *Container) Lookup(ctx context.Context, name string) (Node, error) {
	if name == metaName {
		return c.tree.metaDirOf(c, c.meta), nil
	}
	current, err := c.contents(ctx)
	if err != nil {
		return nil, err
	}
	return current.lookup(ctx, name)
}

// List implements Dir.
func (c *Container) List(ctx context.Context) (Listing, error) {
	current, err := c.contents(ctx)
	if err != nil {
		return Listing{}, err
	}
	return current.list(), nil
}

// Check returns an error if the container cannot be indexed.
func (c *Container) Check(ctx context.Context) error {
	_, err := c.contents(ctx)
	return err
}

// Files returns the container's files, as plain files.
func (c *Container) Files(ctx context.Context) ([]File, error) {
	current, err := c.contents(ctx)
	if err != nil {
		return nil, err
	}
	var files []File
	for _, info := range current.files() {
		files = append(files, c.tree.plain(c.ID, info.Path, info))
	}
	return files, nil
}

func (c *Container) file(ctx context.Context, parent ID, name string) (Node, error) {
	info, err := c.tree.catalog.StatFile(ctx, c.path)
	if err != nil {
		return nil, err
	}
	return c.tree.plain(parent, name, info), nil
}

// meta looks up a name in the container's .ndfs. It finds "source" without the index,
// so that the file can be read even when parsing is slow or fails.
func (c *Container) meta(ctx context.Context, parent ID, name string) (Node, error) {
	switch {
	case name == sourceName && !c.isSet:
		return c.file(ctx, parent, name)
	case name == sourceName || name == filesName || name == statusName || strings.HasPrefix(name, "."):
		return nil, notFound(c.urlOf(metaName, name))
	}
	current, err := c.contents(ctx)
	switch {
	case name == errorName && err == nil:
		return nil, notFound(c.urlOf(metaName, name))
	case name == errorName && ctx.Err() == nil && !errors.Is(err, fs.ErrNotExist):
		message := []byte(err.Error() + "\n")
		attr := Attr{ID: parent.Child(name, string(message)), Size: int64(len(message)), ModTime: c.ModTime}
		return generatedFile{attr, func() ([]byte, error) { return message, nil }}, nil
	case err != nil:
		return nil, err
	}
	return current.meta(ctx, parent, name)
}
