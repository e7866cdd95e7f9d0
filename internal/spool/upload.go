package spool

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/remote"
)

// pieceBytes is how much an upload reads at a time.
const pieceBytes = 1 << 20

// upload copies a local file to the store while the file grows, on a goroutine of its own.
type upload struct {
	data   *os.File
	cancel context.CancelFunc
	// wake has a token if ready or end may have changed.
	wake chan struct{}
	// ended is closed once err is set, and gone once the store has nothing unfinished.
	ended, gone chan struct{}
	err         error
	progressed  time.Time

	// mu guards the fields below.
	mu sync.Mutex
	// The bytes before ready may be sent, and those before taken may have been.
	ready, taken int64
	end          *ending
}

// ending is what an upload learns when its file is finished.
type ending struct {
	attrs remote.Attrs
	// check, if set, is the last chance to prevent the commit.
	check func() error
}

// startUpload is called under a path's lock. size is a hint. The caller calls finish or cancel.
func (s *Spool) startUpload(name string, data *os.File, size int64) *upload {
	ctx, cancel := context.WithCancel(s.ctx)
	u := &upload{data: data, cancel: cancel, wake: make(chan struct{}, 1), ended: make(chan struct{}), gone: make(chan struct{})}
	s.background.Go(func() {
		defer close(u.gone)
		defer cancel()
		ctx, settle := s.recording(ctx)
		w, err := s.store.Create(ctx, name, size, true)
		if u.err = err; err == nil {
			u.err = u.copyTo(ctx, w)
		}
		if u.err == nil {
			u.err = w.Commit()
			s.catalog.Edited(name)
		}
		close(u.ended)
		if err == nil && u.err != nil {
			err = w.Abort()
			s.catalog.Invalidate()
		}
		settle(err == nil)
	})
	return u
}

func (u *upload) copyTo(ctx context.Context, w remote.Writer) error {
	var buffer []byte
	for {
		off, n, end := u.take()
		if n == 0 && end != nil {
			return u.prepare(w, end)
		}
		if n == 0 {
			select {
			case <-u.wake:
				continue
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		if len(buffer) < n {
			buffer = make([]byte, n)
		}
		if _, err := u.data.ReadAt(buffer[:n], off); err != nil {
			return fmt.Errorf("%w: %w", errSpoolDisk, err)
		}
		if _, err := w.Write(buffer[:n]); err != nil {
			return err
		}
		u.progressed = time.Now()
	}
}

// take returns the next piece to send. Only the last may be short.
func (u *upload) take() (off int64, n int, end *ending) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if off = u.taken; u.ready-off >= pieceBytes || u.end != nil {
		u.taken = min(off+pieceBytes, u.ready)
	}
	return off, int(u.taken - off), u.end
}

var errSpoolDisk = errors.New("the spool's disk failed")

func (u *upload) prepare(w remote.Writer, end *ending) error {
	// A page that the disk has lost reads as zeros, and only a call like this one reports
	// it. Unlike fsync, it does not write the pages that are still in memory.
	err := unix.SyncFileRange(int(u.data.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WAIT_BEFORE)
	if err != nil && !errors.Is(err, unix.ENOSYS) {
		return fmt.Errorf("%w: %w", errSpoolDisk, err)
	}
	if w, ok := w.(remote.AttrWriter); ok {
		w.SetAttrs(end.attrs)
	}
	if end.check != nil {
		return end.check()
	}
	return nil
}

// advance says that the bytes from changed on are new, and that those before ready may be
// sent. It reports false if it is too late for that change.
func (u *upload) advance(changed, ready int64) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if changed < u.taken {
		return false
	}
	if u.ready = ready; ready-u.taken >= pieceBytes {
		u.notify()
	}
	return true
}

func (u *upload) notify() {
	select {
	case u.wake <- struct{}{}:
	default:
	}
}

// finish sends the rest and commits. It also returns when the store last took bytes.
func (u *upload) finish(size int64, attrs remote.Attrs, check func() error) (progressed time.Time, err error) {
	u.mu.Lock()
	u.ready, u.end = size, &ending{attrs, check}
	u.mu.Unlock()
	u.notify()
	<-u.ended
	return u.progressed, u.err
}
