// Package lights3 serves a directory as a read-only S3 bucket on loopback. It checks
// no signature and sends with sendfile, so it leaves the processor to its client.
//
//	s := lights3.Start(t, dir)
//	m := testkit.MountEnv(t, s.Env(), s.URL("models"))
package lights3

import (
	"context"
	"encoding/xml"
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
}

// Server is one bucket. Its keys are the paths of the directory's regular files, which may change.
type Server struct {
	// Addr is its host and port.
	Addr string

	root *os.Root
	link atomic.Pointer[Link]

	mu      sync.Mutex
	counts  Counts
	getting int64
}

// Start serves a directory behind [StoreLink] until the test ends.
func Start(t testing.TB, dir string) *Server {
	t.Helper()
	root, err := os.OpenRoot(dir)
	testkit.Must(t, err)
	t.Cleanup(func() { root.Close() })
	listener, err := (&net.ListenConfig{Control: withoutKernelPacing}).Listen(context.Background(), "tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	s := &Server{Addr: listener.Addr().String(), root: root}
	s.Set(StoreLink)
	web := &http.Server{Handler: s}
	go web.Serve(listener) //nolint:errcheck // it ends when it is closed
	t.Cleanup(func() { web.Close() })
	return s
}

// Set changes the link for later requests. The zero Link has no delay.
func (s *Server) Set(link Link) { s.link.Store(&link) }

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
	case !isGet && r.Method != http.MethodHead:
		refuse(w, http.StatusMethodNotAllowed, "MethodNotAllowed")
	case bucket != Bucket:
		refuse(w, http.StatusNotFound, "NoSuchBucket")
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
