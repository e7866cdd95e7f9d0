package spool

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"ndfs/remote"
)

const (
	// earlyBytes is how much must be written in order before an upload starts. Most
	// files are smaller, and go up in one request.
	earlyBytes = 8 << 20
	// maxUploads bounds the attempts at one publication.
	maxUploads = 4
	// abortWait is how long a file that ends waits for its upload to leave the store.
	// A temporary file there would keep its folder from being removed.
	abortWait = time.Second
)

// publication is what is remembered of the last version that was published under a path.
type publication struct {
	version string
	serial  uint64
	// unwritten is true if it has ranges that were never written, which its bytes cannot show.
	unwritten bool
}

// SerialOf returns the serial of the File that a version in the store came from, or 0.
func (s *Spool) SerialOf(version remote.Info) uint64 { return s.publicationOf(version).serial }

func (s *Spool) publicationOf(version remote.Info) publication {
	if known, _ := s.publications.Get(version.Path); known.version == version.Version {
		return known
	}
	return publication{}
}

// notePublished is called once the store has a new file under a path.
func (s *Spool) notePublished(name string, p publication) {
	s.releaseFolder(path.Dir(name))
	s.discardOrphans()
	if version, err := s.catalog.StatFile(s.ctx, name); err == nil {
		p.version = version.Version
		s.publications.Put(name, p, 1)
	}
}

// Publish returns once the store has the file's present bytes. If the store does not take
// them, they are kept. If ctx ends first, the publication goes on.
func (f *File) Publish(ctx context.Context) error {
	unlock, err := f.lock(ctx)
	if err != nil {
		return err
	}
	return runToEnd(ctx, unlock, f.publish)
}

// Sync is Publish, except that an unfinished container is only synced to the spool's disk.
func (f *File) Sync(ctx context.Context) error {
	unlock, err := f.lock(ctx)
	if err != nil {
		return err
	}
	return runToEnd(ctx, unlock, func() error {
		if now := f.snapshot(); now.dirty && now.failed == nil && f.content().isUnfinished(f.spool.catalog, now.Path) {
			return f.SyncSpool()
		}
		return f.publish()
	})
}

// SyncSpool writes the file to the spool's disk, and publishes nothing.
func (f *File) SyncSpool() error { return f.data.Sync() }

// Withhold marks a file whose writer has died. Its name shows the store's version again,
// and nothing of it is published. Another write undoes that.
func (f *File) Withhold() {
	f.update(func(st *state) { st.withheld, st.killed = st.withheld || st.dirty, st.dirty })
}

var errKilled = errors.New("another process was killed while it wrote to this file")

// OpenWriter counts another writer, which must call CloseWriter. It fails with
// remote.ErrChanged if the last one has gone.
func (f *File) OpenWriter(ctx context.Context) error {
	unlock, err := f.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if f.writers == 0 {
		return remote.ErrChanged
	}
	f.update(func(*state) { f.writers++ })
	return nil
}

// CloseWriter ends a writer. The last one publishes what is still unpublished, unless
// it is withheld.
func (f *File) CloseWriter() error {
	unlock, err := f.lock(context.Background())
	if err != nil {
		return nil //nolint:nilerr // the spool is closed, and has dropped the file
	}
	defer unlock()
	var isLast bool
	f.update(func(*state) { // as a reader, it keeps the bytes but lets no writer join
		f.writers, f.readers = f.writers-1, f.readers+1
		isLast = f.writers == 0
	})
	defer f.CloseReader()
	if !isLast {
		return nil
	}
	if !f.snapshot().withheld {
		err = f.publish()
	}
	f.detach()
	close(f.ended)
	return err
}

// awaitLastClose gives time to a last close that may have been made. The kernel reports it
// only after it has returned.
func (f *File) awaitLastClose() {
	select {
	case <-f.ended:
	case <-time.After(time.Second):
	}
}

func (f *File) publish() error {
	now := f.snapshot()
	if now.failed != nil || !now.dirty || !now.named {
		return now.failed
	}
	replaces, err := f.spool.guard(f.spool.ctx, now.Path, f.content())
	if now.killed {
		err = errKilled
	} else if err == nil {
		err = f.send()
	}
	if err != nil {
		f.update(func(st *state) { st.withheld = true })
		return f.keep(now.Path, replaces, err)
	}
	return nil
}

// send gives the store the file, which the guard has allowed.
func (f *File) send() error {
	s, now := f.spool, f.snapshot()
	for attempt, began := 1, time.Now(); ; attempt++ {
		// An upload that began early may have failed long ago, or been idle for too long.
		early := f.upload != nil
		if !early {
			f.upload = s.startUpload(now.Path, f.data, now.Size)
		}
		progressed, err := f.upload.finish(now.Size, now.attrs(), nil)
		f.upload = nil
		if err == nil {
			break
		}
		// HDFS cannot resume a broken stream, so only a new one outlasts a short outage.
		stalled := min(time.Since(began), time.Since(progressed)) >= s.opts.Timeout/2
		if stalled || attempt == maxUploads || !early && !errors.Is(err, remote.ErrUnavailable) {
			return err
		}
	}
	f.inStore, f.outOfOrder = true, false
	_ = f.unkeep() // if it stays, it has the same bytes as the store
	if f.isNew {
		s.dropKept(now.Path, "")
	}
	s.notePublished(now.Path, publication{serial: now.serial, unwritten: f.content().unwritten})
	f.update(func(st *state) { st.dirty, st.withheld, st.killed = false, false, false })
	return nil
}

// feedUpload lets the upload have all that is written in order, after a change from an offset on.
func (f *File) feedUpload(changed int64) {
	ready := f.written.prefix()
	if now := f.snapshot(); f.upload == nil && ready >= earlyBytes && !f.outOfOrder && now.named {
		f.upload, changed = f.spool.startUpload(now.Path, f.data, now.Size), ready
	}
	if f.upload != nil && !f.upload.advance(changed, ready) {
		f.stopUpload()
		f.outOfOrder = ready > 0
	}
}

// stopUpload abandons the upload, and returns a channel that is closed when it has left the store.
func (f *File) stopUpload() <-chan struct{} {
	stopped := f.upload
	if f.upload = nil; stopped == nil {
		return nil
	}
	stopped.cancel()
	return stopped.gone
}

func (f *File) stopUploadAndWait() {
	if gone := f.stopUpload(); gone != nil {
		select {
		case <-gone:
		case <-time.After(abortWait):
		}
	}
}

// detach takes the file's name away, so that nothing more of it is published. The caller
// must not use the file afterwards, since its lock has become another.
func (f *File) detach() {
	f.stopUploadAndWait()
	f.update(func(st *state) {
		if st.named {
			delete(f.spool.files, st.Path)
			st.Path, st.named = fmt.Sprintf("/\x00%d", f.id), false
		}
	})
}
