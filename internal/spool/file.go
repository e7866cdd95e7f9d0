package spool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/internal/objects"
	"ndfs/internal/readahead"
	"ndfs/remote"
)

// File is a file that is being written. All who have its name open for writing share
// it. After the last of them it leaves its name, and its readers keep its bytes.
type File struct {
	spool *Spool
	// id is random.
	id uint64
	// exclusive is true if its creator asked for a name that was not in use.
	exclusive bool
	// data is open until the last reader or writer has gone.
	data *os.File

	// The lock of the file's path guards these.
	written ranges
	upload  *upload
	// outOfOrder is set once bytes that had gone up were changed. No upload starts
	// again until the file is finished.
	outOfOrder bool
	// inStore is true if the store has some version under the file's path.
	inStore bool
	// isNew is true if the file was created or emptied, and so owes nothing to the store's version.
	isNew bool
	// ended is closed when the last writer has gone.
	ended chan struct{}
	// kept has the directories of the kept files that are links to data.
	kept []string

	// Spool.mu guards these. writers changes only under the path's lock too.
	state            state
	readers, writers int
	// bases are closed with data, since a read may be using an earlier one.
	bases []*objects.Object
}

type state struct {
	// Path changes only under its own lock and the new one's.
	remote.Info
	serial uint64
	// named is false once the file is removed or replaced. Path is then only a key for its lock.
	named bool
	// base has the bytes until the first change copies them to data.
	base *objects.Object
	// dirty is true if the store lacks the present bytes.
	dirty bool
	// withheld hides the file, and keeps its last close from publishing it, until the next write.
	withheld bool
	// killed is set with withheld if a writer has died. Even another writer's close then fails.
	killed bool
	// failed is why the file can never be whole.
	failed error
}

func (s *Spool) newFile(info remote.Info) (*File, error) {
	data, err := os.OpenFile(s.work.newName(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	id := 2 + rand.Uint64N(1<<63-2) // the range of inode numbers
	return &File{spool: s, id: id, data: data, ended: make(chan struct{}), state: state{Info: info, serial: id, named: true}, writers: 1}, nil
}

func (f *File) snapshot() state {
	f.spool.mu.Lock()
	defer f.spool.mu.Unlock()
	return f.state
}

func (f *File) update(change func(*state)) {
	f.spool.mu.Lock()
	defer f.spool.mu.Unlock()
	change(&f.state)
}

// Stat describes the file as it is now.
func (f *File) Stat() Entry { return f.entry(f.snapshot()) }

func (f *File) entry(now state) Entry {
	return Entry{Info: now.Info, File: f, Serial: now.serial, Dirty: now.dirty}
}

// ID tells the file from all others, and never changes.
func (f *File) ID() uint64 { return f.id }

// SetSerial lets the file go on with the number of the version that it replaces.
func (f *File) SetSerial(serial uint64) { f.update(func(st *state) { st.serial = serial }) }

// lock takes the lock of the file's path, which a rename may change meanwhile.
func (f *File) lock(ctx context.Context) (unlock func(), err error) {
	for {
		name := f.snapshot().Path
		if unlock, err = f.spool.lock(ctx, name); err != nil || f.snapshot().Path == name {
			return unlock, err
		}
		unlock()
	}
}

// OpenReader counts a reader, which must call CloseReader. It fails with
// remote.ErrChanged if the file has ended.
func (f *File) OpenReader() error {
	f.spool.mu.Lock()
	defer f.spool.mu.Unlock()
	if f.readers+f.writers == 0 {
		return remote.ErrChanged
	}
	f.readers++
	return nil
}

// CloseReader ends what OpenReader began, and frees the file after its last user.
func (f *File) CloseReader() {
	f.spool.mu.Lock()
	f.readers--
	ended := f.readers+f.writers == 0
	f.spool.mu.Unlock()
	if ended {
		f.free()
	}
}

func (f *File) free() {
	for _, base := range f.bases {
		base.Close()
	}
	_ = os.Remove(f.data.Name()) // if this fails, so that it stays, Spool.Close reports it
	_ = f.data.Close()
}

// ReadAt fills p, or as much of it as lies within the file.
func (f *File) ReadAt(ctx context.Context, p []byte, off int64) (int, error) {
	if now := f.snapshot(); now.base != nil {
		p = p[:max(0, min(int64(len(p)), now.Size-off))]
		return len(p), now.base.ReadFull(ctx, p, min(off, now.Size))
	}
	n, err := f.data.ReadAt(p, off)
	if errors.Is(err, io.EOF) {
		return n, nil
	}
	return n, err
}

// WriteAt writes all of p. After a failure the file is never published, unless it is emptied first.
func (f *File) WriteAt(ctx context.Context, p []byte, off int64) error {
	return f.modify(ctx, false, func(size int64) (int64, error) {
		if _, err := f.data.WriteAt(p, off); err != nil {
			return 0, err
		}
		f.written.add(off, off+int64(len(p)))
		f.feedUpload(off)
		return max(size, off+int64(len(p))), nil
	})
}

// Truncate sets the size. Bytes that it adds do not count as written.
func (f *File) Truncate(ctx context.Context, size int64) error {
	return f.modify(ctx, size == 0, func(int64) (int64, error) {
		f.written.cut(size)
		f.feedUpload(size) // first, so that the upload does not read what is going
		return size, f.data.Truncate(size)
	})
}

// Allocate reserves disk space, and makes the file at least that long. A refusal does
// not harm the file.
func (f *File) Allocate(ctx context.Context, off, n int64, keepSize bool) error {
	if err := unix.Fallocate(int(f.data.Fd()), unix.FALLOC_FL_KEEP_SIZE, off, n); err != nil || keepSize {
		return err
	}
	return f.modify(ctx, false, func(size int64) (int64, error) {
		size = max(size, off+n)
		return size, f.data.Truncate(size)
	})
}

// modify runs a change to the bytes, which is given the size and returns the new one.
func (f *File) modify(ctx context.Context, emptying bool, change func(size int64) (int64, error)) error {
	unlock, err := f.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	now := f.snapshot()
	if now.failed != nil && (!emptying || !now.named) {
		return now.failed
	}
	if err = f.unkeep(); err == nil && !emptying {
		err = f.copyBase(ctx)
	}
	if err == nil {
		now.Size, err = change(now.Size)
	}
	if err != nil {
		f.stopUpload()
		f.update(func(st *state) {
			st.failed, st.withheld = fmt.Errorf("a write failed, so nothing is published: %w", err), true
		})
		return err
	}
	f.isNew = f.isNew || emptying
	f.update(func(st *state) {
		st.Size, st.ModTime = now.Size, time.Now()
		st.base, st.dirty, st.withheld, st.killed, st.failed = nil, true, false, false, nil
	})
	return nil
}

// copyBase makes data hold the file's bytes, if it does not yet.
func (f *File) copyBase(ctx context.Context) error {
	base := f.snapshot().base
	if base == nil {
		return nil
	}
	if err := readahead.Copy(ctx, io.NewOffsetWriter(f.data, 0), base.Extent); err != nil {
		return err
	}
	f.written.add(0, base.Length)
	f.update(func(st *state) { st.base = nil })
	return nil
}

// setBase makes the file a copy of a version in the store, without fetching it yet.
func (f *File) setBase(version remote.Info) error {
	base, err := f.spool.catalog.Open(version)
	if err == nil {
		f.update(func(st *state) { st.Info, st.base, f.bases = version, base, append(f.bases, base) })
	}
	return err
}

// SetAttrs changes the attributes, in the store too if that has the present bytes. It fails
// with remote.ErrChanged after the last writer has gone.
func (f *File) SetAttrs(ctx context.Context, attrs remote.Attrs) error {
	unlock, err := f.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if f.writers == 0 {
		return remote.ErrChanged
	}
	now := f.snapshot()
	if !now.dirty && now.named {
		if err := f.spool.SetAttrs(ctx, now.Path, attrs); err != nil {
			return err
		}
	}
	if now.base != nil && now.named { // a local file's time is part of its version
		version, err := f.spool.catalog.StatFile(ctx, now.Path)
		if err != nil {
			return err
		}
		return f.setBase(version)
	}
	f.update(func(st *state) {
		if attrs.Mode != nil {
			st.Mode = *attrs.Mode
		}
		if attrs.ModTime != nil {
			st.ModTime = *attrs.ModTime
		}
	})
	return nil
}

// attrs returns those to give the file in the store.
func (st state) attrs() remote.Attrs { return remote.Attrs{Mode: &st.Mode, ModTime: &st.ModTime} }
