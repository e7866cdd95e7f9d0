package hf

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"

	"ndfs/remote"
	"ndfs/remote/internal/web"
)

// maxSmallBytes is the size of the largest file that the Hub keeps in git.
const maxSmallBytes = 10 << 20

// ReadsWhole reports whether a file is fetched in one piece. The Hub serves small files
// by itself, so each range of one would use up a request.
func (s *store) ReadsWhole(file remote.Info) bool {
	entries, _ := s.known(path.Dir(file.Path))
	found, ok := search(entries, file.Path)
	return ok && found.isSmall()
}

func (e entry) isSmall() bool { return !e.InLFS && e.Size <= maxSmallBytes }

func (s *store) Read(ctx context.Context, file remote.Info, off, n int64) (io.ReadCloser, error) {
	found, err := s.find(ctx, file.Path)
	if err == nil && found.Version != file.Version {
		err = remote.ErrChanged
	} else if err == nil {
		err = web.CheckRange(found.Size, off, n)
	}
	switch {
	case err != nil:
		return nil, s.pathError("read", file.Path, err)
	case n == 0:
		return http.NoBody, nil
	case !found.isSmall():
		return s.large(found).Read(ctx, off, n)
	}
	data, err := s.readSmall(ctx, found)
	if err != nil {
		return nil, s.pathError("read", file.Path, err)
	}
	return io.NopCloser(bytes.NewReader(data[off : off+n])), nil
}

func (s *store) readSmall(ctx context.Context, file entry) ([]byte, error) {
	u, err := s.hub.url(s.repo.filePath(s.Commit(), file.Path))
	if err != nil {
		return nil, err
	}
	reply, err := s.hub.client.Fetch(ctx, u, file.Size)
	if err != nil {
		return nil, err
	}
	return reply.Body, s.checkReply(file, reply.Header, strconv.Itoa(len(reply.Body)))
}

// large returns the reader of a file, which all its reads share.
func (s *store) large(file entry) *web.File {
	s.mu.Lock()
	defer s.mu.Unlock()
	reader, ok := s.files.Get(file.Path)
	if !ok {
		locate := func(ctx context.Context) (*url.URL, error) { return s.locate(ctx, file) }
		reader = &web.File{Client: s.hub.client, Name: s.URL(file.Path), Size: file.Size, Locate: locate}
		s.files.Put(file.Path, reader, 1)
	}
	return reader
}

// locate asks with HEAD, since the URL that a ranged request gets may be signed for that range.
func (s *store) locate(ctx context.Context, file entry) (*url.URL, error) {
	u, err := s.hub.url(s.repo.filePath(s.Commit(), file.Path))
	if err != nil {
		return nil, err
	}
	reply, err := s.hub.client.Head(ctx, u)
	if err != nil {
		return nil, err
	}
	return reply.URL, s.checkReply(file, reply.Header, reply.Header.Get("X-Linked-Size"))
}

// checkReply compares what a reply tells with the tree. The bytes come from a URL that names
// the commit, so they need no validator, and a mirror may send none.
func (s *store) checkReply(file entry, header http.Header, size string) error {
	commit, digest := header.Get("X-Repo-Commit"), strings.Trim(header.Get("X-Linked-Etag"), `"`)
	switch {
	case commit != "" && commit != s.Commit():
		return fmt.Errorf("asked for commit %s, and the Hub offers %.64s", s.Commit(), commit)
	case size != "" && size != strconv.FormatInt(file.Size, 10):
		return fmt.Errorf("the Hub lists %d bytes, and offers %.20s", file.Size, size)
	case len(file.Version) == sha256Digits && len(digest) == sha256Digits && digest != file.Version:
		return fmt.Errorf("the Hub lists the SHA-256 %s, and offers %s", file.Version, digest)
	}
	return nil
}

const sha256Digits = 64
