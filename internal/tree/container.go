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

// Container is a file of tensors or records, or a set of shards, as a directory.
type Container struct {
	Attr
	tree *Tree
	// path is the file's, or with isSet that of the file that leads the set.
	path  string
	isSet bool
	// namedByUser is set when a user's path ends at that file.
	namedByUser bool
}

// contents is what one version of a container holds.
type contents interface {
	// files returns what it is read from.
	files() []remote.Info
	list() Listing
	lookup(ctx context.Context, name string) (Node, error)
	// meta looks up index.json, and whatever else it adds to .ndfs.
	meta(ctx context.Context, parent ID, name string) (Node, error)
	describe() Description
	verify(ctx context.Context, progress func(n int64)) error
}

// URL returns where the container is, as a user would write it.
func (c *Container) URL() string { return c.tree.catalog.URL(c.path) }

// IsSet reports whether the container is a set of shards.
func (c *Container) IsSet() bool { return c.isSet }

// urlOf names something within the container.
func (c *Container) urlOf(names ...string) string {
	dir := c.URL()
	if c.isSet {
		dir, _ = formats.SetLedBy(dir)
	}
	return dir + "/" + path.Join(names...)
}

func (c *Container) contents(ctx context.Context) (contents, error) {
	index := c.tree.catalog.Index
	if c.isSet {
		index = c.tree.catalog.SetIndex
	}
	ix, err := index(ctx, c.path)
	if err != nil {
		return nil, unreadable(err)
	}
	if ix.HoldsRecords {
		held, err := c.records(ctx)
		return held, unreadable(err)
	}
	return newTensors(c, ix), nil
}

// Lookup implements Dir.
func (c *Container) Lookup(ctx context.Context, name string) (Node, error) {
	if name == metaName {
		return c.tree.metaOf(c, c.meta), nil
	}
	held, err := c.contents(ctx)
	if err != nil {
		return nil, err
	}
	return held.lookup(ctx, name)
}

// List implements Dir.
func (c *Container) List(ctx context.Context) (Listing, error) {
	held, err := c.contents(ctx)
	if err != nil {
		return Listing{}, err
	}
	return held.list(), nil
}

// Check reports why the container cannot be read.
func (c *Container) Check(ctx context.Context) error {
	_, err := c.contents(ctx)
	return err
}

// Files returns the container's files, as plain files.
func (c *Container) Files(ctx context.Context) ([]File, error) {
	held, err := c.contents(ctx)
	if err != nil {
		return nil, err
	}
	var files []File
	for _, info := range held.files() {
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

// meta answers for the container's .ndfs. The source never waits for an index.
func (c *Container) meta(ctx context.Context, parent ID, name string) (Node, error) {
	switch {
	case name == sourceName && !c.isSet:
		return c.file(ctx, parent, name)
	case name == sourceName || name == filesName || name == statusName || strings.HasPrefix(name, "."):
		return nil, notFound(c.urlOf(metaName, name))
	}
	held, err := c.contents(ctx)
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
	return held.meta(ctx, parent, name)
}
