package retry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"ndfs/remote"
)

// reader streams a range, and resumes it in a new attempt after a failure. Only
// time spent inside its methods counts towards the timeout, so a slow caller is
// not mistaken for a stalled store.
type reader struct {
	ctx      context.Context
	store    remote.Store
	call     *call
	file     remote.Info
	off, end int64

	attempt *attempt
	body    io.ReadCloser // nil between attempts
	lastErr error         // why the last attempt ended, until the next begins
	err     error         // returned by every later Read
}

// open makes attempts until the store starts sending the rest of the range.
func (r *reader) open() error {
	for {
		if r.lastErr != nil {
			if err := r.call.waitToRetry(r.ctx, r.lastErr); err != nil {
				return withPath(r.store, "read", r.file.Path, err)
			}
		}
		r.attempt = r.call.begin(r.ctx)
		body, err := r.store.Read(r.attempt.ctx, r.file, r.off, r.end-r.off)
		if err == nil {
			r.call.waited += r.attempt.stopTimer()
			r.body, r.lastErr = body, nil
			return nil
		}
		r.lastErr = r.call.end(r.ctx, r.attempt, err)
	}
}

func (r *reader) Read(p []byte) (n int, err error) {
	for n == 0 && r.err == nil {
		switch {
		case r.off == r.end:
			r.err = io.EOF
		case len(p) == 0:
			return 0, nil
		case r.body == nil:
			r.err = r.open()
		default:
			n = r.receive(p[:min(int64(len(p)), r.end-r.off)])
		}
	}
	return n, r.err
}

// receive reads once from the current attempt, and ends the attempt if it is
// complete or has failed.
func (r *reader) receive(p []byte) int {
	r.attempt.startTimerFor(r.call.stallLimit())
	n, err := r.body.Read(p)
	r.call.waited += r.attempt.stopTimer()
	if n > 0 {
		r.off += int64(n)
		r.attempt.bytes += int64(n)
		r.call.resetBackoff()
		noteProgress(r.ctx)
	}
	switch {
	case r.off == r.end:
		r.finish(nil)
	case errors.Is(err, io.EOF):
		r.finish(fmt.Errorf("%w: reply ended %d bytes early", remote.ErrUnavailable, r.end-r.off))
	case err != nil:
		r.finish(err)
	}
	return n
}

func (r *reader) finish(err error) {
	r.body.Close()
	r.body = nil
	r.lastErr = r.call.end(r.ctx, r.attempt, err)
}

func (r *reader) Close() error {
	if r.body != nil {
		r.finish(nil)
	}
	r.err = fs.ErrClosed
	return nil
}
