// Package nginx runs a real nginx on loopback, with TLS.
package nginx

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/server"
)

// One process is all that server.Start ends, and it keeps the user's own rights. As root,
// nginx would still look up the group nobody, which Debian lacks.
const configuration = `
user root root; daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; scgi_temp_path .; uwsgi_temp_path .;
	types { text/html html; application/json json; }
	default_type application/octet-stream;
	log_format brief '$request_method $uri $status $body_bytes_sent';
	access_log access.log brief;
	server {
		listen %s ssl; http2 on;
		ssl_certificate cert.pem; ssl_certificate_key key.pem;
		root files;
		%s
	}
}`

// Server serves the files of Root.
type Server struct {
	URL, Root string
	dir       string
}

// Start serves until the test ends. directives go into the server's block.
func Start(t testing.TB, directives string) *Server {
	address, err := server.FreeAddress()
	testkit.Must(t, err)
	dir := t.TempDir()
	s := &Server{URL: "https://" + address, Root: filepath.Join(dir, "files"), dir: dir}
	testkit.Must(t, os.Mkdir(s.Root, 0o755))
	writeCertificate(t, dir)
	testkit.WriteFile(t, filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, configuration, address, directives))
	process, err := server.Start(dir, nil, testkit.Tool(t, "nginx/sbin/nginx"), "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	testkit.Must(t, err)
	t.Cleanup(process.Stop)
	// It writes this file once it is listening.
	testkit.Must(t, process.Await(func() error {
		_, err := os.Stat(filepath.Join(dir, "nginx.pid"))
		return err
	}))
	return s
}

// Env returns the variables that make a client trust this server.
func (s *Server) Env() []string { return []string{"SSL_CERT_FILE=" + filepath.Join(s.dir, "cert.pem")} }

// Request is a line of the access log.
type Request struct {
	Method, Path string
	Status       int
	Bytes        int64
}

// Requests returns those that have ended. Their paths must have no spaces.
func (s *Server) Requests(t testing.TB) (requests []Request) {
	for line := range strings.Lines(string(testkit.ReadFile(t, filepath.Join(s.dir, "access.log")))) {
		var r Request
		if _, err := fmt.Sscan(line, &r.Method, &r.Path, &r.Status, &r.Bytes); err == nil {
			requests = append(requests, r)
		}
	}
	return requests
}

func writeCertificate(t testing.TB, dir string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testkit.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = "test"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testkit.Must(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	testkit.Must(t, err)
	testkit.WriteFile(t, filepath.Join(dir, "cert.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	testkit.WriteFile(t, filepath.Join(dir, "key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}))
}
