package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"ndfs/remote"
)

const (
	minPartSize = 8 << 20
	maxParts    = 10_000
	// partMemory limits the memory of the parts that are being filled and sent. Two
	// parts are always allowed, even if they are larger.
	partMemory = 48 << 20
	// partGrace is how long a part's request may continue after the upload is
	// cancelled. If its connection were closed at once, the store might still save
	// the part after the abort, and so revive the upload.
	partGrace = 5 * time.Second
)

// writer fills one part while goroutines send the earlier ones. A file of only one
// part is sent by Commit, in a single request.
type writer struct {
	ctx    context.Context
	upload *upload
	size   int64 // as given to Create

	filling     []byte
	bufferBytes int         // bytes in all buffers
	freeBuffers chan []byte // buffers whose parts have been sent

	sending context.Context // ends when a part fails
	stop    context.CancelFunc
	senders *errgroup.Group
	mu      sync.Mutex // guards parts, which senders complete
	parts   []types.CompletedPart

	err error // why nothing more can be written
}

func (s *store) Create(ctx context.Context, path string, size int64, replace bool) (remote.Writer, error) {
	// A user may be allowed to write but not to list. Commit then reports an
	// existing file.
	switch old, err := s.stat(ctx, path); {
	case err == nil && !replace:
		return nil, s.pathError("create", path, fs.ErrExist)
	case err == nil && old.Kind == remote.Dir:
		return nil, s.pathError("create", path, syscall.EISDIR)
	case err != nil && !mayBeAbsent(err):
		return nil, s.pathError("create", path, err)
	}
	w := &writer{ctx: ctx, upload: newUpload(s, path, replace), size: size, freeBuffers: make(chan []byte, partMemory/minPartSize)}
	w.sending, w.stop = context.WithCancel(ctx)
	w.senders, w.sending = errgroup.WithContext(w.sending)
	return w, nil
}

func mayBeAbsent(err error) bool {
	if reply := replyOf(err); reply != nil && reply.code == "NoSuchBucket" {
		return false
	}
	return errors.Is(err, fs.ErrNotExist) || listingRefused(err)
}

// partSize returns the size of the next part, after sent parts. It plans to fit
// the expected size in nine tenths of maxParts. If the file turns out larger, the
// parts grow, so that the remaining ones can hold it.
func partSize(expected int64, sent int) int {
	planned := max(minPartSize, int(expected/(maxParts*9/10))+1)
	excess := max(0, sent-int(expected/int64(planned)))
	return planned << min(8, excess*10/(maxParts-(sent-excess)))
}

func (w *writer) Write(p []byte) (int, error) {
	written := 0
	for w.err == nil && written < len(p) {
		if len(w.filling) == cap(w.filling) {
			w.fail(w.nextPart())
			continue
		}
		n := min(len(p)-written, cap(w.filling)-len(w.filling))
		w.filling = append(w.filling, p[written:written+n]...)
		written += n
	}
	return written, w.err
}

func (w *writer) fail(err error) {
	if err != nil {
		w.err = w.upload.store.pathError("write", w.upload.path, err)
	}
}

// nextPart sends the full buffer, if there is one, and waits for an empty one.
func (w *writer) nextPart() error {
	if w.filling != nil {
		if err := w.sendPart(); err != nil {
			return err
		}
	}
	size := partSize(w.size, len(w.parts))
	for w.sending.Err() == nil {
		if len(w.freeBuffers) == 0 && w.bufferBytes+size <= max(partMemory, 2*size) {
			w.filling = make([]byte, 0, size)
			w.bufferBytes += size
			return nil
		}
		select {
		case buffer := <-w.freeBuffers:
			if cap(buffer) == size {
				w.filling = buffer[:0]
				return nil
			}
			w.bufferBytes -= cap(buffer)
		case <-w.sending.Done():
		}
	}
	return context.Cause(w.sending)
}

func (w *writer) sendPart() error {
	if len(w.parts) == maxParts {
		return fmt.Errorf("too large for %d parts", maxParts)
	}
	if len(w.parts) == 0 {
		if err := w.upload.begin(w.ctx); err != nil {
			return err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	data, index := w.filling, len(w.parts)
	w.filling, w.parts = nil, append(w.parts, types.CompletedPart{})
	w.senders.Go(func() error {
		ctx, cancel := context.WithCancel(context.WithoutCancel(w.sending))
		defer cancel()
		defer context.AfterFunc(w.sending, func() { time.AfterFunc(partGrace, cancel) })()
		part, err := w.upload.putPart(ctx, int32(index+1), data)
		if err != nil {
			return err
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.parts[index] = part
		w.freeBuffers <- data
		return nil
	})
	return nil
}

func (w *writer) Commit() error {
	if w.err == nil {
		w.fail(w.publish())
	}
	if w.err != nil {
		return w.err
	}
	w.stop()
	w.err, w.filling = fs.ErrClosed, nil
	return nil
}

func (w *writer) publish() error {
	if len(w.parts) == 0 {
		return w.upload.putWhole(w.ctx, w.filling)
	}
	if err := w.sendPart(); err != nil {
		return err
	}
	if err := w.senders.Wait(); err != nil {
		return err
	}
	return w.upload.complete(w.ctx, w.parts)
}

func (w *writer) Abort() error {
	w.stop()
	_ = w.senders.Wait() // only so that no part arrives after the abort
	w.err, w.filling = fs.ErrClosed, nil
	if err := w.upload.abort(context.WithoutCancel(w.ctx)); err != nil {
		return w.upload.store.pathError("abort the upload of", w.upload.path, err)
	}
	return nil
}
