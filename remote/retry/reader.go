package retry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"ndfs/remote"
)

// reader streams a range through as many attempts as it takes. Only the time
// spent inside its methods counts as waiting.
type reader struct {
	ctx      context.Context
	store    remote.Store
	call     *call
	file     remote.Info
	off, end int64

	attempt *attempt
	body    io.ReadCloser // nil between attempts
	broken  error         // why the last attempt ended, until the next begins
	err     error         // final
}

// open makes attempts until the store starts sending the rest of the range.
func (r *reader) open() error {
	for {
		if r.broken != nil {
			if err := r.call.pause(r.ctx, r.broken); err != nil {
				return named(r.store, "read", r.file.Path, err)
			}
		}
		r.attempt = r.call.begin(r.ctx)
		body, err := r.store.Read(r.attempt.ctx, r.file, r.off, r.end-r.off)
		if err == nil {
			r.call.waited += r.attempt.rest()
			r.body, r.broken = body, nil
			return nil
		}
		r.broken = r.call.end(r.ctx, r.attempt, err)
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

// receive reads once from the current attempt, and ends it if it is done or broken.
func (r *reader) receive(p []byte) int {
	r.attempt.watchFor(r.call.silenceLimit())
	n, err := r.body.Read(p)
	r.call.waited += r.attempt.rest()
	if n > 0 {
		r.off += int64(n)
		r.attempt.bytes += int64(n)
		r.call.progressed()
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
	r.broken = r.call.end(r.ctx, r.attempt, err)
}

func (r *reader) Close() error {
	if r.body != nil {
		r.finish(nil)
	}
	r.err = fs.ErrClosed
	return nil
}
