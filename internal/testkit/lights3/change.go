package lights3

import (
	"cmp"
	"encoding/xml"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
)

// serveChange answers a PUT, POST or DELETE.
func (s *Server) serveChange(w http.ResponseWriter, r *http.Request, key string, link Link) {
	query := r.URL.Query()
	var err error
	switch inParts := query.Has("uploadId"); {
	case r.Method == http.MethodPost && key == "" && query.Has("delete"):
		err = s.deleteMany(w, r)
	case !fs.ValidPath(key) || strings.HasPrefix(r.Header.Get("X-Amz-Content-Sha256"), "STREAMING"):
		err = errNotImplemented
	case r.Method == http.MethodPut && inParts:
		err = s.putPart(w, r, link)
	case r.Method == http.MethodPut:
		err = s.put(w, r, link, "CopyObjectResult", func(staged string) error { return s.publish(r, staged, key) })
	case r.Method == http.MethodPost && query.Has("uploads"):
		err = s.beginUpload(w, r, key)
	case r.Method == http.MethodPost && inParts:
		err = s.completeUpload(w, r, key)
	case r.Method == http.MethodDelete && inParts:
		err = s.abortUpload(w, r)
	case r.Method == http.MethodDelete:
		s.delete(key)
		w.WriteHeader(http.StatusNoContent)
	default:
		err = errNotImplemented
	}
	if err != nil {
		refuseFor(w, err)
	}
}

// put stages a request's body or the source of its copy, and has keep move it into place.
func (s *Server) put(w http.ResponseWriter, r *http.Request, link Link, copyResult string, keep func(staged string) error) error {
	isCopy := r.Header.Get("X-Amz-Copy-Source") != ""
	info, err := s.stage(keep, func(to *os.File) error {
		if isCopy {
			return s.copyObject(to, r.Header)
		}
		return s.receive(to, r, link)
	})
	if err != nil {
		return err
	}
	if w.Header()["ETag"] = []string{etag(info)}; isCopy {
		reply(w, http.StatusOK, struct {
			XMLName            xml.Name
			ETag, LastModified string
		}{xml.Name{Local: copyResult}, etag(info), info.ModTime().UTC().Format(timeLayout)})
	}
	return nil
}

// stage makes a file that is as long as the position at which fill leaves it.
func (s *Server) stage(keep func(staged string) error, fill func(*os.File) error) (fs.FileInfo, error) {
	file, err := os.CreateTemp(s.staging, "file-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := fill(file); err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err := cmp.Or(err, file.Truncate(size)); err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return info, keep(file.Name())
}

// A buffer stays in the processor's cache.
var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

func (s *Server) receive(to *os.File, r *http.Request, link Link) error {
	if r.ContentLength < 0 {
		return refusal{http.StatusLengthRequired, "MissingContentLength"}
	}
	// The wait for "100 Continue" is a round trip of its own.
	if r.Header.Get("Expect") != "" {
		_, _ = r.Body.Read(nil) // sends it
		pause(r.Context(), link.Latency)
	}
	var sink io.Writer = to
	if s.discards.Load() {
		sink = io.Discard
	}
	err := link.pace(r.Context(), r.ContentLength, func(step int64) error {
		buffer := buffers.Get().(*[256 << 10]byte)
		defer buffers.Put(buffer)
		n, err := io.CopyBuffer(struct{ io.Writer }{sink}, io.LimitReader(r.Body, step), buffer[:])
		s.count(func(c *Counts) { c.Received += n })
		return err
	})
	if err == nil {
		_, err = to.Seek(r.ContentLength, io.SeekStart)
	}
	return err
}

func (s *Server) copyObject(to *os.File, header http.Header) error {
	source, err := url.PathUnescape(header.Get("X-Amz-Copy-Source"))
	key, inBucket := strings.CutPrefix(strings.TrimPrefix(source, "/"), Bucket+"/")
	if err != nil || !inBucket {
		return errInvalid
	}
	from, info, err := s.open(key, header.Get("X-Amz-Copy-Source-If-Match"))
	if err != nil {
		return err
	}
	defer from.Close()
	start, end, _ := parseRange(header.Get("X-Amz-Copy-Source-Range"), info.Size())
	if _, err := from.Seek(start, io.SeekStart); err != nil || start > end {
		return errInvalid
	}
	s.count(func(c *Counts) { c.Copied += end - start })
	return s.append(to, from, end-start)
}

func (s *Server) append(to, from *os.File, n int64) (err error) {
	if s.discards.Load() {
		_, err = to.Seek(n, io.SeekCurrent)
	} else {
		_, err = io.CopyN(to, from, n)
	}
	return err
}

func (s *Server) publish(r *http.Request, staged, key string) error {
	if err := s.root.MkdirAll(path.Dir(key), 0o755); err != nil {
		return err
	}
	dest := filepath.Join(s.root.Name(), key)
	if r.Header.Get("If-None-Match") != "*" {
		return os.Rename(staged, dest)
	}
	err := os.Link(staged, dest)
	if errors.Is(err, fs.ErrExist) {
		return errCondition
	}
	return err
}

// delete succeeds for a key that does not exist, as on S3.
func (s *Server) delete(key string) {
	if info, err := s.root.Lstat(key); err == nil && info.Mode().IsRegular() {
		_ = s.root.Remove(key) // another request may have been first
	}
}

func (s *Server) deleteMany(w http.ResponseWriter, r *http.Request) error {
	type named struct{ Key string }
	var request struct{ Object []named }
	if xml.NewDecoder(r.Body).Decode(&request) != nil {
		return errInvalid
	}
	for _, object := range request.Object {
		s.delete(object.Key)
	}
	reply(w, http.StatusOK, struct {
		XMLName xml.Name `xml:"DeleteResult"`
		Deleted []named
	}{Deleted: request.Object})
	return nil
}
