// Package hub is a Hugging Face Hub on loopback, with a second host that serves signed URLs.
// integration/web runs the real huggingface_hub against it, to keep it true to the protocol.
//
//	s := hub.Start(t)
//	s.Commit("owner/name", "main", hub.Files{"config.json": {Data: text}})
//	m := testkit.MountEnv(t, s.Env(), "hf://owner/name")
package hub

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"ndfs/internal/testkit"
)

// Token is the only one that the server accepts, and Signature is in each signed URL.
// Neither may appear in anything that ndfs prints or stores.
const (
	Token     = "hf_secretToken"
	Signature = "secretSignature"
)

// Settings say how the server behaves. With the zero value it is a healthy, public Hub.
type Settings struct {
	// Private hides the repositories from a client without the token. Gated hides only their bytes.
	Private, Gated bool
	// PageSize is 1,000 by default.
	PageSize int
	// Mirror serves all bytes by itself with no validator, and gives sizes only in a tree's pages.
	Mirror bool
	// Gzip compresses small files, whatever the client accepts.
	Gzip bool
	// UsesPerURL, if set, is the number of requests after which a signed URL expires. With
	// a negative one, none ever works.
	UsesPerURL int
	// Rationed is how long the Hub answers with 429, from its next request on.
	Rationed time.Duration
	// Latency passes before each reply of the Hub itself.
	Latency time.Duration
	// CDN, if set, is the URL of another server's folder that has the large files, by their SHA-256.
	CDN string
}

// Counts is what a server has done since it started or was reset.
type Counts struct {
	// Hub counts the requests to the Hub itself, and CDN those to the second host.
	Hub, CDN int64
	// Bytes is how much both have sent in bodies.
	Bytes int64
	// Expired and Rationed count the requests that were refused for those reasons.
	Expired, Rationed int64
}

// Server is the two hosts.
type Server struct {
	// Endpoint is the Hub's URL, and TokenFile is where a client with Env looks for a token.
	Endpoint, TokenFile string

	t   testing.TB
	cdn string

	mu       sync.Mutex
	settings Settings
	counts   Counts
	// firstAsked is the time of the first request since Set.
	firstAsked time.Time
	// revisions holds each repository's commits, by their own names and by those of branches.
	revisions map[string]map[string]*commit
	signed    []*signedURL
}

// Isolate removes from this process all that could lead a client to the real Hub, or give it
// the user's token. Call it first in TestMain.
func Isolate() {
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		for _, part := range []string{"HF_", "HUGGING", "TRANSFORMERS_", "_PROXY"} {
			if strings.Contains(strings.ToUpper(name), part) {
				_ = os.Unsetenv(name) // it never fails
			}
		}
	}
	_ = os.Setenv("HF_HUB_OFFLINE", "1")
	_ = os.Setenv("HF_TOKEN_PATH", os.DevNull)
}

// Start serves until the test ends. The test fails if the second host ever sees a token.
func Start(t testing.TB) *Server {
	s := &Server{t: t, TokenFile: filepath.Join(t.TempDir(), "token"), revisions: make(map[string]map[string]*commit)}
	// huggingface_hub tells hosts apart by name, and not by port.
	s.cdn = s.serve("127.0.0.2", s.serveSigned)
	s.Endpoint = s.serve("127.0.0.1", s.serveHub)
	return s
}

func (s *Server) serve(host string, handle func(http.ResponseWriter, *http.Request, Settings)) string {
	listener, err := net.Listen("tcp", host+":0")
	testkit.Must(s.t, err)
	web := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		settings := s.settings
		s.mu.Unlock()
		handle(countingWriter{w, s}, r, settings)
	})}
	go web.Serve(listener) //nolint:errcheck // it ends when it is closed
	s.t.Cleanup(func() { web.Close() })
	return "http://" + listener.Addr().String()
}

// Env returns the variables that lead a client to this server, followed by more.
func (s *Server) Env(more ...string) []string {
	return append([]string{
		"HF_ENDPOINT=" + s.Endpoint, "HF_HUB_OFFLINE=0", "HF_HOME=" + filepath.Dir(s.TokenFile), "HF_TOKEN_PATH=" + s.TokenFile,
		"HF_HUB_DISABLE_TELEMETRY=1", "HF_HUB_DISABLE_XET=1", "HF_HUB_DISABLE_PROGRESS_BARS=1",
	}, more...)
}

// Set changes the settings for later requests.
func (s *Server) Set(settings Settings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settings, s.firstAsked = settings, time.Time{}
}

// Counts returns the counts so far.
func (s *Server) Counts() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts
}

// Reset starts the counts again.
func (s *Server) Reset() { s.count(func(c *Counts) { *c = Counts{} }) }

func (s *Server) count(change func(*Counts)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.counts)
}

type countingWriter struct {
	http.ResponseWriter
	server *Server
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.server.count(func(c *Counts) { c.Bytes += int64(len(p)) })
	return w.ResponseWriter.Write(p)
}
