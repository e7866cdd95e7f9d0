// Package lights3 serves a directory as an S3 bucket on loopback. It checks no signature
// and no checksum, keeps no metadata and sends with sendfile, so it leaves the processor
// to its client.
//
//	s := lights3.Start(t, dir)
//	m := testkit.MountEnv(t, s.Env(), s.URL("models"))
package lights3

import (
	"context"
	"encoding/xml"
	"errors"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/minio"
)

// Bucket is the name of the only bucket.
const Bucket = "bucket"

// Counts is what a server has done since it started or was reset.
type Counts struct {
	// Requests includes the listings and the GETs of objects.
	Requests, Listings, Gets int64
	// Bytes is how much of the objects was sent.
	Bytes int64
	// PeakGets is the most GETs of objects that were under way at once.
	PeakGets int64
	// Received is how many bytes of objects and parts have come, and Copied how many were
	// copied inside the store.
	Received, Copied int64
}

// Server is one bucket. Its keys are the paths of the directory's regular files, which may change.
type Server struct {
	// Addr is its host and port.
	Addr string

	root *os.Root
	link atomic.Pointer[Link]
	// staging holds what is being uploaded, with a folder for each multipart upload.
	staging  string
	discards atomic.Bool

	mu      sync.Mutex
	counts  Counts
	getting int64
}

// Start serves a directory behind [StoreLink] until the test ends. To take uploads, the
// directory must be on the file system of the test's temporary ones.
func Start(t testing.TB, dir string) *Server {
	t.Helper()
	root, err := os.OpenRoot(dir)
	testkit.Must(t, err)
	t.Cleanup(func() { root.Close() })
	listener, err := (&net.ListenConfig{Control: withoutKernelPacing}).Listen(context.Background(), "tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	s := &Server{Addr: listener.Addr().String(), root: root, staging: t.TempDir()}
	s.Set(StoreLink)
	web := &http.Server{Handler: s}
	go web.Serve(listener) //nolint:errcheck // it ends when it is closed
	t.Cleanup(func() { web.Close() })
	return s
}

// Set changes the link for later requests. The zero Link has no delay.
func (s *Server) Set(link Link) { s.link.Store(&link) }

// Discard makes later uploads keep only their sizes, so that they read as zeros. A real
// store's disks cost its client nothing, but this one shares the client's machine.
func (s *Server) Discard(discard bool) { s.discards.Store(discard) }

// Endpoint is the server's URL.
func (s *Server) Endpoint() string { return "http://" + s.Addr }

// URL returns the s3:// address of a key or prefix.
func (s *Server) URL(key string) string { return "s3://" + Bucket + "/" + key }

// Env returns the variables that lead a client to this server, and nowhere else.
func (s *Server) Env() []string { return s.EnvVia(s.Endpoint()) }

// EnvVia is Env for a client that goes through a proxy at endpoint.
func (s *Server) EnvVia(endpoint string) []string {
	return (&minio.Server{AccessKey: "light", SecretKey: "light"}).EnvVia(endpoint)
}

// Counts returns the counts so far.
func (s *Server) Counts() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts
}

// Reset starts the counts again.
func (s *Server) Reset() { s.count(func(c *Counts) { *c = Counts{PeakGets: s.getting} }) }

func (s *Server) count(change func(*Counts)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.counts)
}

// ServeHTTP answers one request, whose path begins with the bucket.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	isGet := r.Method == http.MethodGet
	isListing := isGet && key == "" && !r.URL.Query().Has("location")
	s.count(func(c *Counts) {
		c.Requests++
		if isListing {
			c.Listings++
		}
	})
	if isGet && key != "" {
		s.count(func(c *Counts) {
			c.Gets++
			s.getting++
			c.PeakGets = max(c.PeakGets, s.getting)
		})
		defer s.count(func(*Counts) { s.getting-- })
	}
	link := *s.link.Load()
	if !pause(r.Context(), link.Latency) {
		return
	}
	switch {
	case bucket != Bucket:
		refuse(w, http.StatusNotFound, "NoSuchBucket")
	case !isGet && r.Method != http.MethodHead:
		s.serveChange(w, r, key, link)
	case r.URL.Query().Has("uploads") || r.URL.Query().Has("uploadId"):
		refuseFor(w, errNotImplemented)
	case key != "":
		s.serveObject(w, r, key, link)
	case isListing:
		s.serveListing(w, r.URL.Query())
	default:
		reply(w, http.StatusOK, struct {
			XMLName xml.Name `xml:"LocationConstraint"`
		}{})
	}
}

// refusal is an error that S3 has a code for.
type refusal struct {
	status int
	code   string
}

func (r refusal) Error() string { return r.code }

var (
	errNoSuchKey      = refusal{http.StatusNotFound, "NoSuchKey"}
	errNoSuchUpload   = refusal{http.StatusNotFound, "NoSuchUpload"}
	errCondition      = refusal{http.StatusPreconditionFailed, "PreconditionFailed"}
	errInvalid        = refusal{http.StatusBadRequest, "InvalidArgument"}
	errInvalidPart    = refusal{http.StatusBadRequest, "InvalidPart"}
	errTooSmall       = refusal{http.StatusBadRequest, "EntityTooSmall"}
	errNotImplemented = refusal{http.StatusNotImplemented, "NotImplemented"}
)

func refuseFor(w http.ResponseWriter, err error) {
	r := refusal{http.StatusInternalServerError, "InternalError"}
	errors.As(err, &r)
	refuse(w, r.status, r.code)
}

func refuse(w http.ResponseWriter, status int, code string) {
	reply(w, status, struct {
		XMLName       xml.Name `xml:"Error"`
		Code, Message string
	}{Code: code, Message: http.StatusText(status)})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(status)
	_, _ = w.Write([]byte(xml.Header)) // the client may have left
	_ = xml.NewEncoder(w).Encode(body)
}
