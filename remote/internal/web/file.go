package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"ndfs/remote"
)

const (
	// A lasting fault looks like an expired URL. So after maxFutile new URLs in a row
	// that never worked, there is only one more in each futilePause.
	maxFutile   = 2
	futilePause = 10 * time.Second
	// maxRenewals bounds the new URLs that one read tries.
	maxRenewals = 4
	// maxSkip is how much is thrown away to reach a range, if a server unexpectedly ignores it.
	maxSkip = 16 << 20
)

// File is one version of a file. It keeps the URL that has its bytes, which may be signed,
// and finds another when that has expired. It is safe for concurrent use.
type File struct {
	Client *Client
	// Name is for errors.
	Name string
	Size int64
	// InOrder is set if the server is known to ignore ranges.
	InOrder bool
	// Locate finds a URL that has this version. One call runs at a time.
	Locate func(context.Context) (*url.URL, error)
	// Check, if set, fails if a reply is not from this version.
	Check func(http.Header) error

	target atomic.Pointer[url.URL]
	futile atomic.Int32
	// locating guards locatedAt.
	locating  Gate
	locatedAt time.Time
}

// SetTarget gives the URL to read from next, so that Locate need not find it.
func (f *File) SetTarget(u *url.URL) { f.target.Store(u) }

// CheckRange fails for a range that does not lie within a file.
func CheckRange(size, off, n int64) error {
	if off < 0 || n < 0 || n > size-off {
		return fmt.Errorf("%d bytes at %d lie outside its %d", n, off, size)
	}
	return nil
}

// Read is [remote.Store.Read].
func (f *File) Read(ctx context.Context, off, n int64) (io.ReadCloser, error) {
	if err := CheckRange(f.Size, off, n); err != nil || n == 0 {
		return http.NoBody, f.withName(err)
	}
	reply, err := f.get(ctx, off, n)
	if StatusOf(err) == http.StatusRequestedRangeNotSatisfiable {
		err = remote.ErrChanged
	}
	if err != nil {
		return nil, f.withName(err)
	}
	if err := f.skipTo(ctx, reply, off); err != nil {
		reply.Body.Close()
		return nil, f.withName(err)
	}
	return &body{ReadCloser: reply.Body, ctx: ctx, file: f, left: n}, nil
}

func (f *File) withName(err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: "read", Path: f.Name, Err: err}
}

func (f *File) get(ctx context.Context, off, n int64) (reply *http.Response, err error) {
	target := f.target.Load()
	if target == nil {
		if target, err = f.renew(ctx, nil); err != nil {
			return nil, err
		}
	}
	for renewals := 0; ; renewals++ {
		if reply, err = f.Client.Get(ctx, target, off, n); err == nil {
			f.futile.Store(0)
		}
		if !mayHaveExpired(err) || renewals == maxRenewals {
			return reply, err
		}
		next, renewErr := f.renew(ctx, target)
		if renewErr != nil {
			return nil, renewErr
		} else if next.String() == target.String() {
			return nil, err
		}
		target = next
	}
}

// mayHaveExpired also accepts 400, which is Google Cloud Storage's answer to an old URL.
func mayHaveExpired(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) || StatusOf(err) == http.StatusBadRequest
}

// renew replaces a target that has failed, unless another reader has done so. It returns
// the same one if it is too soon to try again.
func (f *File) renew(ctx context.Context, failed *url.URL) (*url.URL, error) {
	err := f.locating.Do(ctx, func() error {
		if f.target.Load() != failed || f.futile.Load() >= maxFutile && time.Since(f.locatedAt) < futilePause {
			return nil
		}
		target, err := f.Locate(ctx)
		if err == nil {
			f.futile.Add(1)
			f.locatedAt = time.Now()
			f.target.Store(target)
		}
		return err
	})
	return f.target.Load(), err
}

// skipTo checks a reply, and reads its body up to off.
func (f *File) skipTo(ctx context.Context, reply *http.Response, off int64) error {
	part, err := PartOf(reply)
	if err == nil && f.Check != nil {
		err = f.Check(reply.Header)
	}
	switch {
	case err != nil:
		return err
	case part.Size >= 0 && part.Size != f.Size:
		return fmt.Errorf("%w: the server has %d bytes, and not %d", remote.ErrChanged, part.Size, f.Size)
	case part.Start > off || part.Ranged && part.Start+part.Length <= off:
		return fmt.Errorf("asked for the bytes from %d, and the server sent %d from %d", off, part.Length, part.Start)
	case off-part.Start > maxSkip && !f.InOrder:
		return fmt.Errorf("%w: the server ignored the Range of a request", remote.ErrUnavailable)
	}
	if _, err := io.CopyN(io.Discard, progressReader{ctx, reply.Body}, off-part.Start); err != nil {
		return broken(ctx, err)
	}
	return nil
}

// body is the stream of one Read. It adds no buffer, and returns io.EOF only after the
// whole range. A reply that ends early gives remote.ErrUnavailable.
type body struct {
	io.ReadCloser
	ctx  context.Context
	file *File
	left int64
}

func (b *body) Read(p []byte) (int, error) {
	if b.left == 0 {
		return 0, io.EOF
	}
	n, err := b.ReadCloser.Read(p[:min(int64(len(p)), b.left)])
	if b.left -= int64(n); err == nil || b.left == 0 {
		return n, nil
	}
	return n, b.file.withName(broken(b.ctx, fmt.Errorf("reply ended %d bytes early: %w", b.left, err)))
}
