package tree

import (
	"context"
	"fmt"
	"path"

	"ndfs/internal/formats"
	"ndfs/remote"
)

// plainFile is one version of a source file, shown unchanged.
type plainFile struct {
	Attr
	tree *Tree
	info remote.Info
}

func (t *Tree) plain(parent ID, name string, info remote.Info) *plainFile {
	return &plainFile{Attr{ID: parent.Child(name, info.Version), Size: info.Size, ModTime: info.ModTime}, t, info}
}

func (f *plainFile) Open(context.Context) (*Handle, error) {
	object, err := f.tree.catalog.Open(f.info)
	if err != nil {
		return nil, err
	}
	handle := newHandle(object.Extent, object.Close)
	handle.Backing = object.LocalFile()
	if cached := object.Cached(); cached != nil {
		handle.Cached = cached.Holds()
	}
	if name := path.Base(f.info.Path); f.tree.isContainerName(name) || formats.HasSharedEnding(name) || formats.HasFileEnding(name) {
		handle.Ahead = f.tree.catalog.PlainWindow(f.info, object.Extent)
	}
	handle.Ahead.Peek()
	return handle, nil
}

// Origin returns a key for finding duplicate files. Files with the same key have the
// same bytes. A source file has one key, whichever path in the tree leads to it.
func Origin(file File) string {
	if plain, ok := file.(*plainFile); ok {
		return plain.tree.catalog.URL(plain.info.Path)
	}
	return fmt.Sprintf("%x", file.Stat().ID)
}
