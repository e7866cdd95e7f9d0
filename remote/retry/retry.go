// Package retry wraps a store, so that its calls survive a short outage and fail
// in bounded time during a long one.
//
// A call is repeated if it fails with [remote.ErrUnavailable], or if it stalls,
// which means that it makes no progress for some time. A broken read resumes where
// it stopped. Any other error is final. Once Timeout has passed without progress,
// the call fails with ErrUnavailable.
//
// Some calls consist of many requests, such as a long listing or an upload. They
// would rarely finish if each failure restarted them. The store therefore wraps
// each request in [Step], which finds the wrapper's options in the context.
package retry

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"

	"ndfs/remote"
)

const defaultTimeout = 30 * time.Second

// Options configure [Wrap].
type Options struct {
	// Timeout is how long a call may go without progress. The default is 30s.
	Timeout time.Duration
	// Observe, if set, is called as each attempt ends, from many goroutines.
	// It is not called for an attempt that the caller's context ended before
	// any bytes arrived, because that shows nothing about the store.
	Observe func(Event)
}

// Event describes one attempt.
type Event struct {
	// Op is "stat", "list", "read" or "write".
	Op string
	// Bytes is how much of a file a read delivered.
	Bytes int64
	// Retry is set if the attempt followed a failed one.
	Retry bool
	// Err is nil if the attempt succeeded, or its caller closed the stream
	// early. It may be an ordinary answer, such as fs.ErrNotExist. If the
	// caller's context ended a read that had delivered bytes, Err is the
	// context's error, and does not show whether the store still answers.
	Err error
}

// Wrap returns a store that retries the calls of inner. Closing it closes inner.
// The result is always a [remote.Editor]. If inner is none, each edit fails with EROFS.
func Wrap(inner remote.Store, opts Options) remote.Store {
	if opts.Timeout <= 0 {
		opts.Timeout = defaultTimeout
	}
	if opts.Observe == nil {
		opts.Observe = func(Event) {}
	}
	return &store{Store: inner, opts: opts}
}

type store struct {
	remote.Store
	opts Options
}

// withPath adds the operation and the path to the error of a stall. A store's own
// errors have them already.
func withPath(store remote.Store, op, path string, err error) error {
	if _, hasName := errors.AsType[*fs.PathError](err); hasName || !errors.Is(err, errStalled) {
		return err
	}
	return &fs.PathError{Op: op, Path: store.URL(path), Err: err}
}

func (s *store) Stat(ctx context.Context, path string) (info remote.Info, err error) {
	err = newCall(s.opts, "stat").run(ctx, func(ctx context.Context) error {
		info, err = s.Store.Stat(ctx, path)
		return err
	})
	return info, withPath(s.Store, "stat", path, err)
}

func (s *store) List(ctx context.Context, dir string) (entries []remote.Info, err error) {
	err = newCall(s.opts, "list").run(ctx, func(ctx context.Context) error {
		entries, err = s.Store.List(ctx, dir)
		return err
	})
	return entries, withPath(s.Store, "list", dir, err)
}

// ListPrefix passes on to a store that can list a part of a directory.
func (s *store) ListPrefix(ctx context.Context, dir, prefix string) (entries []remote.Info, complete bool, err error) {
	lister, ok := s.Store.(interface {
		ListPrefix(ctx context.Context, dir, prefix string) ([]remote.Info, bool, error)
	})
	if !ok {
		return nil, false, errors.ErrUnsupported
	}
	err = newCall(s.opts, "list").run(ctx, func(ctx context.Context) error {
		entries, complete, err = lister.ListPrefix(ctx, dir, prefix)
		return err
	})
	return entries, complete, withPath(s.Store, "list", dir, err)
}

func (s *store) Read(ctx context.Context, file remote.Info, off, n int64) (io.ReadCloser, error) {
	r := &reader{ctx: ctx, store: s.Store, call: newCall(s.opts, "read"), file: file, off: off, end: off + n}
	if err := r.open(); err != nil {
		return nil, err
	}
	return r, nil
}
