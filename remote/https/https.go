// Package https is a read-only [remote.Store] for the files of one web server.
//
// HTTP has no listing, so the store has files and no directories. A file's version is its
// strong ETag, or else its time, and its size. Each reply is checked against that version.
// A path keeps the percent escapes of its URL, since a signature may cover them.
package https

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"

	"ndfs/internal/memo"
	"ndfs/remote"
	"ndfs/remote/internal/web"
)

// maxFiles bounds the versions whose signed URLs are remembered.
const maxFiles = 10_000

type store struct {
	origin, query string
	// selector stands for the query in each version.
	selector string
	client   *web.Client
	// files holds what Stat has learnt, by path and version. inOrder holds the last answer
	// for each path whose server ignores ranges.
	files   *memo.LRU[*web.File]
	inOrder *memo.LRU[remote.Info]
}

// New returns the store at origin, such as "https://example.com:8443". It sends no request.
// query may be empty. It goes with each request to that origin, and is in no URL or error.
func New(origin, query string) (remote.Store, error) {
	u, err := url.Parse(origin)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" || *u != (url.URL{Scheme: u.Scheme, Host: u.Host}) {
		return nil, errors.New("a web server has the form http[s]://host[:port], with no credentials")
	}
	return &store{
		origin: origin, query: escape(query, "?"), selector: selectorOf(query), client: web.NewClient(u.Host, nil),
		files: memo.NewLRU[*web.File](maxFiles), inOrder: memo.NewLRU[remote.Info](maxFiles),
	}, nil
}

func (s *store) URL(path string) string { return s.origin + delimiters.Replace(path) }

func (s *store) Stat(ctx context.Context, path string) (remote.Info, error) {
	if known, ok := s.inOrder.Get(path); ok && s.unchanged(ctx, known) {
		return known, nil
	}
	found, err := s.probeSettled(ctx, path)
	if err != nil {
		return remote.Info{}, &fs.PathError{Op: "stat", Path: s.URL(path), Err: err}
	}
	if found.inOrder {
		s.inOrder.Put(path, found.Info, 1)
	}
	s.file(found.Info, found.inOrder).SetTarget(found.target)
	return found.Info, nil
}

// List refuses as a store does that allows only reads, so callers ask for each name instead.
func (s *store) List(_ context.Context, dir string) ([]remote.Info, error) {
	return nil, &fs.PathError{Op: "list", Path: s.URL(dir), Err: fmt.Errorf("%w: HTTP has no listing", fs.ErrPermission)}
}

func (s *store) Read(ctx context.Context, file remote.Info, off, n int64) (io.ReadCloser, error) {
	return s.file(file, false).Read(ctx, off, n)
}

// ReadsWhole reports whether a part of a file costs as much as all that precedes it.
func (s *store) ReadsWhole(file remote.Info) bool { return s.file(file, false).InOrder }

// file returns the reader of a version. inOrder counts only if that is new.
func (s *store) file(info remote.Info, inOrder bool) *web.File {
	key := info.Path + "\x00" + info.Version
	file, ok := s.files.Get(key)
	if !ok {
		file = s.newFile(info, inOrder)
		s.files.Put(key, file, 1)
	}
	return file
}

func (s *store) Create(_ context.Context, path string, _ int64, _ bool) (remote.Writer, error) {
	return nil, &fs.PathError{Op: "create", Path: s.URL(path), Err: web.ErrReadOnly}
}

func (s *store) Close() error {
	s.client.Close()
	return nil
}
