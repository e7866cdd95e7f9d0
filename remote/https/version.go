package https

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"ndfs/remote"
	"ndfs/remote/internal/web"
	"ndfs/remote/retry"
)

const (
	// probeBytes is what http.DetectContentType looks at.
	probeBytes = 512
	// maxSettles is how many seconds Stat waits for a file to stop changing.
	maxSettles = 2
	// emptyVersion needs no validator, and a server may refuse every range of such a file.
	emptyVersion = "empty"
)

var (
	errFolder      = fmt.Errorf("%w: this is a folder, and HTTP has no listing, so name a file in it", fs.ErrNotExist)
	errPage        = fmt.Errorf("%w: the server sends a web page, so use the link that downloads the file", fs.ErrNotExist)
	errNoValidator = errors.New("the server gives neither a strong ETag nor Last-Modified, so a replacement would go unnoticed: download the file first")
	errNoSize      = errors.New("the server does not tell the file's size: download it first")
	errUnsettled   = errors.New("the server gives the present time as Last-Modified, and no ETag that tells more, so a replacement would go unnoticed")
)

// probed is what one request has shown of a file.
type probed struct {
	remote.Info
	// target is where the redirects led.
	target  *url.URL
	inOrder bool
	// unsettled means that the file could still change and keep this version.
	unsettled bool
}

// probeSettled waits out the second in which a file was written.
func (s *store) probeSettled(ctx context.Context, path string) (probed, error) {
	for waits := 0; ; waits++ {
		found, err := s.probe(ctx, path)
		if err != nil || !found.unsettled {
			return found, err
		} else if waits == maxSettles {
			return found, errUnsettled
		}
		for range 10 {
			retry.Progress(ctx)
			select {
			case <-time.After(time.Second / 10):
			case <-ctx.Done():
				return found, ctx.Err()
			}
		}
	}
}

// probe asks for a file's first bytes, since a signed URL may not allow HEAD.
func (s *store) probe(ctx context.Context, path string) (probed, error) {
	found := probed{Info: remote.Info{Path: path, Version: emptyVersion}}
	if path == "/" {
		return found, errFolder
	}
	reply, err := s.client.Get(ctx, s.requestURL(path), 0, probeBytes)
	if web.StatusOf(err) == http.StatusRequestedRangeNotSatisfiable {
		// The file is empty, or the server refuses a range that reaches past its end.
		reply, err = s.client.Get(ctx, s.requestURL(path), 0, 0)
	}
	if err != nil {
		return found, err
	}
	defer reply.Body.Close()
	if isPage(reply) {
		return found, errPage
	}
	part, err := web.PartOf(reply)
	if err != nil || part.Size == 0 {
		return found, err
	} else if part.Size < 0 {
		return found, errNoSize
	}
	found.Size, found.target, found.inOrder = part.Size, reply.Request.URL, !part.Ranged && part.Size > probeBytes
	found.ModTime, _ = http.ParseTime(reply.Header.Get("Last-Modified")) // an ETag will do without
	found.unsettled = found.ModTime.Equal(web.DateOf(reply.Header)) && !tellsMoreThanTime(strongTag(reply.Header), found.ModTime)
	found.Version, err = s.versionOf(reply.Header, found.Size)
	return found, err
}

// isPage finds a folder's index, a login form, or a page that stands for 404. It always
// reads the first bytes, which also keeps the connection.
func isPage(reply *http.Response) bool {
	head, _ := io.ReadAll(io.LimitReader(reply.Body, probeBytes)) // a read will meet any error again
	const html = "text/html"
	return strings.HasPrefix(strings.ToLower(reply.Header.Get("Content-Type")), html) && strings.HasPrefix(http.DetectContentType(head), html)
}

func strongTag(header http.Header) string {
	if tag := header.Get("ETag"); !strings.HasPrefix(tag, "W/") {
		return strings.Trim(tag, `"`)
	}
	return ""
}

// tellsMoreThanTime is false for a tag of nginx, which is only the time and the size.
func tellsMoreThanTime(tag string, modified time.Time) bool {
	return tag != "" && !strings.HasPrefix(tag, strconv.FormatInt(modified.Unix(), 16)+"-")
}

func (s *store) versionOf(header http.Header, size int64) (string, error) {
	validator := strongTag(header)
	if validator == "" {
		modified, err := http.ParseTime(header.Get("Last-Modified"))
		if err != nil {
			return "", errNoValidator
		}
		validator = modified.UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("%s-%d%s", validator, size, s.selector), nil
}

// unchanged checks a version with HEAD, since each GET makes a server that ignores ranges
// start to send the whole file.
func (s *store) unchanged(ctx context.Context, file remote.Info) bool {
	reply, err := s.client.Head(ctx, s.requestURL(file.Path))
	if err != nil || reply.Header.Get("Content-Length") != strconv.FormatInt(file.Size, 10) || s.check(reply.Header, file) != nil {
		return false
	}
	s.file(file, true) // in case it was forgotten
	return true
}

func (s *store) check(header http.Header, file remote.Info) error {
	version, err := s.versionOf(header, file.Size)
	if err == nil && version != file.Version {
		return remote.ErrChanged
	}
	return err
}

func (s *store) newFile(file remote.Info, inOrder bool) *web.File {
	return &web.File{
		Client: s.client, Name: s.URL(file.Path), Size: file.Size, InOrder: inOrder,
		Check: func(header http.Header) error { return s.check(header, file) },
		Locate: func(ctx context.Context) (*url.URL, error) {
			found, err := s.probe(ctx, file.Path)
			if errors.Is(err, fs.ErrNotExist) || err == nil && found.Version != file.Version {
				return nil, remote.ErrChanged
			}
			return found.target, err
		},
	}
}
