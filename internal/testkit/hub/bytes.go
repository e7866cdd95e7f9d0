package hub

import (
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// signedURL is good only for the Range of the request that got it, if that had one.
type signedURL struct {
	blob      *blob
	onlyRange string
	uses      int
}

// serveFile redirects a large file to the second host, and at first a small one within the Hub.
func (s *Server) serveFile(w http.ResponseWriter, q request, first bool) {
	b, header := q.commit.files[q.path], w.Header()
	if q.barred {
		refuse(w, http.StatusUnauthorized, "GatedRepo", "Access to model "+q.repo+" is restricted. Please log in.")
		return
	}
	if !q.Mirror || q.Method == http.MethodHead {
		header.Set("X-Repo-Commit", q.commit.sha)
	}
	switch {
	case b == nil:
		refuse(w, http.StatusNotFound, "EntryNotFound", "Entry not found")
	case q.Mirror:
		if q.Method == http.MethodHead {
			header.Set("ETag", strconv.Quote(cmp.Or(b.sha256, b.oid)))
		}
		serveBlob(w, q.Request, b)
	case b.sha256 != "":
		header.Set("X-Linked-Etag", strconv.Quote(b.sha256))
		header.Set("X-Linked-Size", strconv.FormatInt(b.size, 10))
		http.Redirect(w, q.Request, s.sign(q, b), http.StatusFound)
	case first:
		repo := q.repo
		if strings.Count(repo, "/") == 1 {
			repo = "models/" + repo
		}
		target := url.URL{Path: "/api/resolve-cache/" + repo + "/" + q.commit.sha + "/" + q.path, RawQuery: "etag=" + b.oid}
		header.Set("Location", target.String())
		w.WriteHeader(http.StatusTemporaryRedirect)
	case q.Gzip && q.Method == http.MethodGet:
		header.Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		defer packed.Close()
		_, _ = io.Copy(packed, b.open()) // the client may have left
	default:
		header.Set("ETag", strconv.Quote(b.oid))
		serveBlob(w, q.Request, b)
	}
}

func (s *Server) sign(q request, b *blob) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.signed = append(s.signed, &signedURL{blob: b, onlyRange: q.Header.Get("Range")})
	return fmt.Sprintf("%s/%s?Expires=%d&Signature=%s", cmp.Or(q.CDN, s.cdn), b.sha256, len(s.signed)-1, Signature)
}

func (s *Server) serveSigned(w http.ResponseWriter, r *http.Request, settings Settings) {
	if r.Header.Get("Authorization") != "" || r.Referer() != "" {
		s.t.Errorf("the second host got %v", r.Header)
	}
	number, err := strconv.Atoi(r.URL.Query().Get("Expires"))
	s.mu.Lock()
	s.counts.CDN++
	var granted *blob
	if err == nil && number >= 0 && number < len(s.signed) && r.URL.Query().Get("Signature") == Signature && r.Method == http.MethodGet {
		signed := s.signed[number]
		if signed.uses++; settings.UsesPerURL != 0 && signed.uses > settings.UsesPerURL {
			s.counts.Expired++
		} else if signed.onlyRange == "" || signed.onlyRange == r.Header.Get("Range") {
			granted = signed.blob
		}
	}
	s.mu.Unlock()
	if granted == nil {
		http.Error(w, "Access denied to "+r.URL.String(), http.StatusForbidden)
		return
	}
	w.Header().Set("ETag", strconv.Quote("other-"+granted.oid))
	serveBlob(w, r, granted)
}

func serveBlob(w http.ResponseWriter, r *http.Request, b *blob) {
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, b.open())
}
