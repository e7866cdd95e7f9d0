package tree

import (
	"context"
	"fmt"
	"path"

	"ndfs/internal/formats"
	"ndfs/remote"
)

// plainFile is a file of the source, with its own bytes.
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
	if name := path.Base(f.info.Path); f.tree.namesContainer(name) || formats.HasSharedEnding(name) {
		handle.Ahead = f.tree.catalog.PlainWindow(f.info, object.Extent)
	}
	handle.Ahead.Peek()
	return handle, nil
}

// Origin is the same for two files only if their bytes are, and for all the ways
// in which one tree shows a file of the source.
func Origin(file File) string {
	if plain, ok := file.(*plainFile); ok {
		return plain.tree.catalog.URL(plain.info.Path)
	}
	return fmt.Sprintf("%x", file.Stat().ID)
}
