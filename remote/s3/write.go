package s3

import (
	"cmp"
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
	// minPartSize is the least that S3 takes. A part keeps its memory until all of it
	// is sent, so the smallest parts move the most bytes within partMemory.
	minPartSize = 5 << 20
	maxPartSize = 5 << 30
	// smallParts is how many parts a file of unknown size gets before they grow. The
	// others can then still hold 5 TiB.
	smallParts = 4800
	maxParts   = 10_000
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

	filling  *part
	begun    sync.Once // by the first sender, so that Write does not wait for it
	beginErr error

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
	w := &writer{ctx: ctx, upload: newUpload(s, path, replace), size: size, filling: new(part)}
	w.sending, w.stop = context.WithCancel(ctx)
	w.senders, w.sending = errgroup.WithContext(w.sending)
	return w, nil
}

func mayBeAbsent(err error) bool {
	if hasCode(err, "NoSuchBucket") {
		return false
	}
	return errors.Is(err, fs.ErrNotExist) || listingRefused(err)
}

// partSize returns the size of the next part, after sent parts. It plans to fit
// the expected size in nine tenths of maxParts. If the file turns out larger, the
// remaining parts double ten times.
func partSize(expected int64, sent int) int {
	size := (expected/(maxParts*9/10)/chunkSize + 1) * chunkSize
	if planned := max(smallParts, int(expected/size)+1); sent >= planned {
		size <<= 1 + (sent-planned)*10/max(1, maxParts-planned)
	}
	return int(min(size, maxPartSize))
}

func (w *writer) Write(p []byte) (int, error) {
	written := 0
	for w.err == nil && written < len(p) {
		left := partSize(w.size, len(w.parts)) - w.filling.size
		switch room := w.filling.room(); {
		case left == 0:
			w.fail(w.sendPart())
		case len(room) == 0:
			w.fail(w.addChunk())
		default:
			n := copy(room[:min(len(room), left)], p[written:])
			w.filling.size += n
			written += n
		}
	}
	return written, w.err
}

func (w *writer) fail(err error) {
	if err != nil {
		w.err = w.upload.store.pathError("write", w.upload.path, err)
	}
}

func (w *writer) addChunk() error {
	if w.sending.Err() != nil {
		return context.Cause(w.sending)
	}
	// A file's first chunk may never get more than a line of a log.
	c, err := w.upload.store.buffers.take(w.sending, len(w.parts) > 0 || w.filling.size > 0)
	if err == nil {
		w.filling.chunks = append(w.filling.chunks, c)
	}
	return err
}

func (w *writer) sendPart() error {
	if len(w.parts) == maxParts {
		return fmt.Errorf("%w for %d parts", syscall.EFBIG, maxParts)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	full, index := w.filling, len(w.parts)
	w.filling, w.parts = new(part), append(w.parts, types.CompletedPart{})
	w.upload.store.buffers.markSending(full)
	w.senders.Go(func() error {
		defer w.upload.store.buffers.release(full)
		ctx, cancel := context.WithCancel(context.WithoutCancel(w.sending))
		defer cancel()
		defer context.AfterFunc(w.sending, func() { time.AfterFunc(partGrace, cancel) })()
		w.begun.Do(func() { w.beginErr = w.upload.beginWithChecksum(ctx) })
		if err := cmp.Or(w.beginErr, context.Cause(w.sending)); err != nil {
			return err
		}
		sent, err := w.upload.putPart(ctx, int32(index+1), full)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.parts[index] = sent
		return err
	})
	return nil
}

func (w *writer) Commit() error {
	if w.err == nil {
		w.fail(w.publish())
	}
	w.upload.store.buffers.release(w.filling)
	if w.err != nil {
		return w.err
	}
	w.stop()
	w.err = fs.ErrClosed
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
	w.upload.store.buffers.release(w.filling)
	w.err = fs.ErrClosed
	if err := w.upload.abort(context.WithoutCancel(w.ctx)); err != nil {
		return w.upload.store.pathError("abort the upload of", w.upload.path, err)
	}
	return nil
}
