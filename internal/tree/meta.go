package tree

import (
	"context"
	"errors"
	"io/fs"
	"path"

	"ndfs/internal/export"
	"ndfs/remote"
)

// The names that ndfs adds.
const (
	metaName   = ".ndfs"
	filesName  = "files"
	statusName = "status.json"
	indexName  = "index.json"
	sourceName = "source"
	errorName  = "error"
	keysName   = "keys.npy"
	labelsName = "labels.npy"
	// checkpointName is never listed, since finding it may read many files.
	checkpointName = "checkpoint"
)

// metaNames are the names that a .ndfs may list. Each lists only those that it has.
var metaNames = func() (names []string) {
	for _, ending := range export.TreeFormats() {
		names = append(names, "as."+ending)
	}
	return append(names, errorName, filesName, indexName, keysName, labelsName, sourceName, statusName)
}()

// metaDir is a directory's .ndfs. Its parent does not list it, but looking it up
// always succeeds, even in a container that cannot be read.
type metaDir struct {
	Attr
	tree   *Tree
	atRoot bool
	find   metaFinder
}

type metaFinder func(ctx context.Context, parent ID, name string) (Node, error)

func (t *Tree) metaDirOf(dir Dir, find metaFinder) *metaDir {
	attr := dir.Stat()
	atRoot := attr.ID == t.rootID
	return &metaDir{Attr{ID: attr.ID.Child(metaName, ""), Kind: KindDir, ModTime: attr.ModTime}, t, atRoot, find}
}

func (m *metaDir) Lookup(ctx context.Context, name string) (Node, error) {
	switch attr := (Attr{ID: m.ID.Child(name, ""), ModTime: m.ModTime}); {
	case m.atRoot && name == statusName && m.tree.opts.Status != nil:
		// The content changes at each open, so the size is only a hint. It is set
		// because some tools do not read a file whose size is 0.
		content, err := m.tree.opts.Status()
		attr.Size, attr.Volatile = int64(len(content)), true
		return generatedFile{attr, m.tree.opts.Status}, err
	case m.atRoot && name == filesName && m.tree.root.Kind == remote.File:
		attr.Kind = KindDir
		return &filteredFolder{folder{Attr: attr, tree: m.tree, path: path.Dir(m.tree.root.Path), raw: true, files: true}}, nil
	}
	return m.find(ctx, m.ID, name)
}

// List leaves out entries that do not exist or cannot be read. For a container that
// cannot be read, the file named "error" gives the reason.
func (m *metaDir) List(ctx context.Context) (Listing, error) {
	var entries []Entry
	for _, name := range metaNames {
		// labels.npy exists whenever keys.npy does. It is listed without a node, because
		// finding its size reads every record.
		if name == labelsName && len(entries) > 0 && entries[len(entries)-1].Name == keysName {
			entries = append(entries, Entry{Name: name})
			continue
		}
		node, err := m.Lookup(ctx, name)
		if err == nil {
			entries = append(entries, Entry{name, node})
		} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ErrUnreadable) {
			return Listing{}, err
		}
	}
	return listingOf(entries), nil
}
