package lights3

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// etag has the form that an upload in parts gives, so that no client takes it for an MD5.
func etag(info fs.FileInfo) string {
	return fmt.Sprintf(`"%016x%08x%08x-1"`, uint64(info.ModTime().UnixNano()), uint32(info.Sys().(*syscall.Stat_t).Ino), uint32(info.Size()))
}

func hasETag(info fs.FileInfo, tag string) bool {
	return strings.Trim(tag, `"`) == strings.Trim(etag(info), `"`)
}

// open returns an object, provided that it has the ETag in a condition that is not empty.
func (s *Server) open(key, ifMatch string) (*os.File, fs.FileInfo, error) {
	file, err := s.root.Open(key)
	if err != nil {
		return nil, nil, errNoSuchKey
	}
	info, err := file.Stat()
	switch {
	case err != nil || !info.Mode().IsRegular() || !fs.ValidPath(key):
		err = errNoSuchKey
	case ifMatch != "" && ifMatch != "*" && !hasETag(info, ifMatch):
		err = errCondition
	default:
		return file, info, nil
	}
	file.Close()
	return nil, nil, err
}

func (s *Server) serveObject(w http.ResponseWriter, r *http.Request, key string, link Link) {
	file, info, err := s.open(key, r.Header.Get("If-Match"))
	if err != nil {
		refuseFor(w, err)
		return
	}
	defer file.Close()
	header, status := w.Header(), http.StatusOK
	start, end, ranged := parseRange(r.Header.Get("Range"), info.Size())
	if ranged {
		if start >= end {
			refuse(w, http.StatusRequestedRangeNotSatisfiable, "InvalidRange")
			return
		}
		status = http.StatusPartialContent
		header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", start, end-1, info.Size()))
	}
	if _, err := file.Seek(start, io.SeekStart); err != nil {
		refuse(w, http.StatusInternalServerError, "InternalError")
		return
	}
	header["ETag"] = []string{etag(info)} // as S3 spells it
	header.Set("Accept-Ranges", "bytes")
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Length", strconv.FormatInt(end-start, 10))
	header.Set("Last-Modified", info.ModTime().UTC().Format(http.TimeFormat))
	w.WriteHeader(status)
	if r.Method == http.MethodGet && http.NewResponseController(w).Flush() == nil {
		link.send(r.Context(), w, file, end-start, func(n int64) { s.count(func(c *Counts) { c.Bytes += n }) })
	}
}

// parseRange gives the whole object for anything but one valid range, as S3 does.
func parseRange(header string, size int64) (start, end int64, ranged bool) {
	span, inBytes := strings.CutPrefix(header, "bytes=")
	from, to, hasDash := strings.Cut(span, "-")
	first, firstErr := strconv.ParseUint(from, 10, 62)
	last, lastErr := strconv.ParseUint(to, 10, 62)
	switch {
	case !inBytes || !hasDash:
	case from == "" && lastErr == nil:
		return max(0, size-int64(last)), size, true
	case firstErr == nil && to == "":
		return int64(first), size, true
	case firstErr == nil && lastErr == nil && first <= last:
		return int64(first), min(int64(last)+1, size), true
	}
	return 0, size, false
}
