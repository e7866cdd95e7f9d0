package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"ndfs/remote"
)

func (s *store) Read(ctx context.Context, file remote.Info, off, n int64) (io.ReadCloser, error) {
	if off < 0 || n < 0 || n > file.Size-off {
		return nil, s.pathError("read", file.Path, fmt.Errorf("%d bytes at %d lie outside its %d", n, off, file.Size))
	}
	if n == 0 {
		return http.NoBody, nil
	}
	reply, err := s.get(ctx, file, off, n)
	if err != nil {
		return nil, s.pathError("read", file.Path, err)
	}
	if err := checkReply(reply, file, off, n); err != nil {
		reply.Body.Close()
		return nil, s.pathError("read", file.Path, err)
	}
	return &body{ReadCloser: reply.Body, ctx: ctx, store: s, path: file.Path, left: n}, nil
}

func (s *store) get(ctx context.Context, file remote.Info, off, n int64) (reply *http.Response, err error) {
	if file.Version == "" {
		return nil, errors.New("the store gives no ETag, so a replacement would go unnoticed")
	}
	err = s.inSession(ctx, func(used *session) (err error) {
		reply, err = s.getRange(ctx, used, file, off, n) //nolint:bodyclose // the caller does
		return err
	})
	if hasStatus(err, http.StatusPreconditionFailed) || hasStatus(err, http.StatusNotFound) || hasStatus(err, http.StatusRequestedRangeNotSatisfiable) {
		return nil, remote.ErrChanged
	}
	return reply, err
}

// checkReply detects a store that ignored the If-Match or Range header.
func checkReply(reply *http.Response, file remote.Info, off, n int64) error {
	got, version := reply.Header.Get("Content-Range"), versionOf(new(reply.Header.Get("ETag")))
	wanted := fmt.Sprintf("bytes %d-%d/", off, off+n-1)
	size, inRange := strings.CutPrefix(got, wanted)
	whole := got == "" && n == file.Size
	switch {
	case version == "":
		return errors.New("the store's reply has no ETag")
	case version != file.Version, inRange && size != "*" && size != fmt.Sprint(file.Size):
		return remote.ErrChanged
	case !inRange && !whole, reply.ContentLength >= 0 && reply.ContentLength != n:
		return fmt.Errorf("asked for %s%d, and the store sent %d bytes of range %q", wanted, file.Size, max(reply.ContentLength, 0), got)
	}
	return nil
}

// body is the stream of one Read. It adds no buffer, and returns io.EOF only after
// the whole range. A response that ends early gives remote.ErrUnavailable.
type body struct {
	io.ReadCloser
	ctx   context.Context
	store *store
	path  string
	left  int64
}

func (b *body) Read(p []byte) (int, error) {
	if b.left == 0 {
		return 0, io.EOF
	}
	n, err := b.ReadCloser.Read(p[:min(int64(len(p)), b.left)])
	b.left -= int64(n)
	if err == nil || b.left == 0 {
		return n, nil
	}
	err = unavailable(fmt.Errorf("reply ended %d bytes early: %w", b.left, err))
	return n, b.store.pathError("read", b.path, b.store.failure(b.ctx, b.store.session.Load(), err))
}
