package lights3

import (
	"encoding/xml"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	uploadPrefix   = "upload-"
	checksumHeader = "X-Amz-Checksum-Algorithm"
	smallestPart   = 5 << 20
	mostParts      = 10_000
)

func (s *Server) beginUpload(w http.ResponseWriter, r *http.Request, key string) error {
	// As Amazon does, it agrees to a kind of checksum.
	w.Header()[checksumHeader] = r.Header.Values(checksumHeader)
	dir, err := os.MkdirTemp(s.staging, uploadPrefix)
	if err == nil {
		reply(w, http.StatusOK, struct {
			XMLName     xml.Name `xml:"http://s3.amazonaws.com/doc/2006-03-01/ InitiateMultipartUploadResult"`
			Bucket, Key string
			ID          string `xml:"UploadId"`
		}{Bucket: Bucket, Key: key, ID: filepath.Base(dir)})
	}
	return err
}

// uploadOf returns the folder that has a request's parts, each under its number.
func (s *Server) uploadOf(r *http.Request) (string, error) {
	id := filepath.Base(r.URL.Query().Get("uploadId"))
	dir := filepath.Join(s.staging, id)
	if _, err := os.Stat(dir); err != nil || !strings.HasPrefix(id, uploadPrefix) {
		return "", errNoSuchUpload
	}
	return dir, nil
}

func (s *Server) putPart(w http.ResponseWriter, r *http.Request, link Link) error {
	number, err := strconv.Atoi(r.URL.Query().Get("partNumber"))
	if err != nil || number < 1 || number > mostParts {
		return errInvalid
	}
	return s.put(w, r, link, "CopyPartResult", func(staged string) error {
		dir, err := s.uploadOf(r)
		if err != nil {
			return err
		}
		return os.Rename(staged, filepath.Join(dir, strconv.Itoa(number)))
	})
}

type part struct {
	Number int `xml:"PartNumber"`
	ETag   string
}

func (s *Server) completeUpload(w http.ResponseWriter, r *http.Request, key string) error {
	dir, err := s.uploadOf(r)
	if err != nil {
		return err
	}
	var request struct{ Part []part }
	if xml.NewDecoder(r.Body).Decode(&request) != nil || len(request.Part) == 0 {
		return errInvalid
	}
	info, err := s.stage(func(staged string) error { return s.publish(r, staged, key) }, func(to *os.File) error {
		for i, p := range request.Part {
			if i > 0 && p.Number <= request.Part[i-1].Number {
				return errInvalidPart
			}
			if err := s.appendPart(to, dir, p, i == len(request.Part)-1); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	reply(w, http.StatusOK, struct {
		XMLName           xml.Name `xml:"CompleteMultipartUploadResult"`
		Bucket, Key, ETag string
	}{Bucket: Bucket, Key: key, ETag: etag(info)})
	return nil
}

func (s *Server) appendPart(to *os.File, dir string, p part, last bool) error {
	from, err := os.Open(filepath.Join(dir, strconv.Itoa(p.Number)))
	if err != nil {
		return errInvalidPart
	}
	defer from.Close()
	info, err := from.Stat()
	switch {
	case err != nil || !hasETag(info, p.ETag):
		return errInvalidPart
	case info.Size() < smallestPart && !last:
		return errTooSmall
	}
	return s.append(to, from, info.Size())
}

func (s *Server) abortUpload(w http.ResponseWriter, r *http.Request) error {
	dir, err := s.uploadOf(r)
	if err == nil {
		err = os.RemoveAll(dir)
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
