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
)

// metaNames are those that a .ndfs lists, where they exist.
var metaNames = func() (names []string) {
	for _, ending := range export.TreeFormats() {
		names = append(names, "as."+ending)
	}
	return append(names, errorName, filesName, indexName, keysName, labelsName, sourceName, statusName)
}()

// metaDir is a directory's .ndfs, which is never listed and always enterable.
type metaDir struct {
	Attr
	tree   *Tree
	atRoot bool
	find   metaFinder
}

type metaFinder func(ctx context.Context, parent ID, name string) (Node, error)

func (t *Tree) metaOf(dir Dir, find metaFinder) *metaDir {
	attr := dir.Stat()
	atRoot := attr.ID == t.rootID
	attr.ID = attr.ID.Child(metaName, "")
	return &metaDir{attr, t, atRoot, find}
}

func (m *metaDir) Lookup(ctx context.Context, name string) (Node, error) {
	switch attr := (Attr{ID: m.ID.Child(name, ""), ModTime: m.ModTime}); {
	case m.atRoot && name == statusName && m.tree.opts.Status != nil:
		// The size is a hint, for tools that take an empty file's word for it.
		content, err := m.tree.opts.Status()
		attr.Size, attr.Volatile = int64(len(content)), true
		return generatedFile{attr, m.tree.opts.Status}, err
	case m.atRoot && name == filesName && m.tree.root.Kind == remote.File:
		attr.Kind = KindDir
		return &ownFolder{folder{attr, m.tree, path.Dir(m.tree.root.Path), true}}, nil
	}
	return m.find(ctx, m.ID, name)
}

// List leaves out what cannot be made. The file named error says why.
func (m *metaDir) List(ctx context.Context) (Listing, error) {
	var entries []Entry
	for _, name := range metaNames {
		// Labels exist wherever keys do, but their size takes a read of every record.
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
