package fs

import (
	"cmp"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"

	"ndfs/internal/tree"
)

// dotEntries is the number of entries that come before the listing: "." and "..".
const dotEntries = 2

// openDir is a directory handle, which lives from OpenDir to ReleaseDir. It keeps one
// listing from the first read until a rewind, so an offset is a position in that
// listing even if the directory changes.
type openDir struct {
	// mu guards listing. It is held for a whole request, including any wait for the
	// store.
	mu      sync.Mutex
	listing tree.Listing
}

func (f *filesystem) OpenDir(_ <-chan struct{}, _ *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	out.Fh = f.dirs.add(new(openDir))
	return fuse.OK
}

func (f *filesystem) ReleaseDir(in *fuse.ReleaseIn) { f.dirs.remove(in.Fh) }

func (f *filesystem) ReadDir(cancel <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	r := f.begin("readdir", cancel, &in.InHeader)
	return r.end(f.list(r, in, func(entry fuse.DirEntry, _ tree.Node) bool { return out.AddDirEntry(entry) }))
}

func (f *filesystem) ReadDirPlus(cancel <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	r := f.begin("readdir", cancel, &in.InHeader)
	return r.end(f.list(r, in, func(entry fuse.DirEntry, node tree.Node) bool {
		entryOut := out.AddDirLookupEntry(entry)
		if entryOut != nil && node != nil {
			f.fillEntry(entryOut, r.inode, entry.Name, node)
		}
		return entryOut != nil
	}))
}

// list calls add for each entry from in.Offset on, until add reports that the reply is
// full.
func (f *filesystem) list(r *request, in *fuse.ReadIn, add func(fuse.DirEntry, tree.Node) bool) error {
	open := f.dirs.get(in.Fh)
	open.mu.Lock()
	defer open.mu.Unlock()
	if in.Offset == 0 || open.listing.At == nil {
		_, dir := f.inodes.state(r.inode)
		var err error
		if open.listing, err = dir.List(r); err != nil {
			return err
		}
	}
	for position := in.Offset; position < uint64(open.listing.Len)+dotEntries; position++ {
		if !add(f.entryAt(r.inode, open.listing, int(position))) {
			break
		}
	}
	return nil
}

func (f *filesystem) entryAt(dir *inode, listing tree.Listing, position int) (fuse.DirEntry, tree.Node) {
	switch position {
	case 0:
		return fuse.DirEntry{Name: ".", Mode: modes[tree.KindDir], Ino: dir.number}, nil
	case 1:
		parent, _ := f.inodes.place(dir)
		return fuse.DirEntry{Name: "..", Mode: modes[tree.KindDir], Ino: cmp.Or(parent, dir).number}, nil
	}
	entry := listing.At(position - dotEntries)
	if entry.Node == nil {
		return fuse.DirEntry{Name: entry.Name, Mode: modes[tree.KindFile]}, nil
	}
	attr := entry.Node.Stat()
	return fuse.DirEntry{Name: entry.Name, Mode: modes[attr.Kind], Ino: f.inodes.visibleNumber(attr)}, entry.Node
}
