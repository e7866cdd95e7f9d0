package tree

import (
	"context"
	"io"
	"path"
	"strconv"

	"ndfs/internal/extent"
	"ndfs/internal/formats"
	"ndfs/internal/spool"
	"ndfs/remote"
)

// SpooledFile is a file that is being written. Unlike other files it keeps its ID when its
// bytes or its name change.
type SpooledFile struct {
	Attr
	File *spool.File
}

// Spooled returns the node of a file of the tree's spool.
func Spooled(file *spool.File) *SpooledFile {
	now := file.Stat()
	id := ID{}.Child("spooled", strconv.FormatUint(file.ID(), 16))
	return &SpooledFile{Attr{ID: id, ModTime: now.ModTime, Size: now.Size, Serial: now.Serial, Mode: now.Mode, Writable: true, Volatile: true}, file}
}

// Now returns the node with the file's present attributes.
func (s *SpooledFile) Now() *SpooledFile { return Spooled(s.File) }

// Open gives as many bytes as the file has now.
func (s *SpooledFile) Open(context.Context) (*Handle, error) {
	if err := s.File.OpenReader(); err != nil {
		return nil, err
	}
	return newHandle(extent.Computed(s.File.Stat().Size, func(ctx context.Context, p []byte, off int64) error {
		n, err := s.File.ReadAt(ctx, p, off)
		if err == nil && n < len(p) {
			return io.ErrUnexpectedEOF
		}
		return err
	}, nil), s.File.CloseReader), nil
}

// PathIn returns the store's path for a name in a folder that is Writable.
func PathIn(dir Dir, name string) string { return path.Join(dir.(*folder).path, name) }

// Subfolder returns the folder with a name in one that is Writable, without asking the
// store. It takes its time and mode from attr.
func Subfolder(dir Dir, name string, attr Attr) Dir {
	return dir.(*folder).subfolder(remote.Info{Path: PathIn(dir, name), ModTime: attr.ModTime, Mode: attr.Mode})
}

// spool returns nil where nothing can be written.
func (f *folder) spool() *spool.Spool {
	if f.raw {
		return nil
	}
	return f.tree.opts.Spool
}

// own completes the attributes of one of the source's own entries.
func (f *folder) own(attr Attr, info remote.Info) Attr {
	if f.spool() != nil {
		attr.Writable, attr.Mode, attr.Serial = true, info.Mode, f.spool().SerialOf(info)
	}
	return attr
}

// findSpooled returns nil if the store decides what a name is.
func (f *folder) findSpooled(name string) Node {
	if f.spool() != nil {
		if entry, ok := f.spool().Lookup(path.Join(f.path, name)); ok {
			return f.spooledNode(entry)
		}
	}
	return nil
}

// listSpooled also reports whether the folder exists even if the store lacks it.
func (f *folder) listSpooled() (entries []Entry, isHeld bool) {
	if f.spool() == nil {
		return nil, false
	}
	for _, entry := range f.spool().List(f.path) {
		entries = append(entries, Entry{path.Base(entry.Path), f.spooledNode(entry)})
	}
	_, isHeld = f.spool().Lookup(f.path)
	return entries, isHeld
}

// spooledNode returns nil for a file whose tensors may be wanted. Those are read from the
// store, which has only whole versions.
func (f *folder) spooledNode(entry spool.Entry) Node {
	switch name := path.Base(entry.Path); {
	case entry.File == nil:
		return f.subfolder(entry.Info)
	case f.files || entry.Dirty && !f.tree.isContainerName(name) && !formats.HasSharedEnding(name) && !formats.HasFileEnding(name):
		return Spooled(entry.File)
	}
	return nil
}
