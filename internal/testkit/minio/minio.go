// Package minio runs a real S3 server on loopback.
//
//	bucket := minio.NewBucket(t)
//	bucket.Put(t, "a/model.params", data)
//	// run ndfs on bucket.URL("a"), with bucket.Env() added to its environment
package minio

import (
	"context"
	"crypto/rand"
	"os"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/server"
)

// Server is one MinIO process.
type Server struct {
	// Addr is its host and port.
	Addr                 string
	AccessKey, SecretKey string
	// Client talks to it directly, as its owner.
	Client *s3.Client

	dir, region string
	process     *server.Process
}

var shared struct {
	sync.Mutex
	server *Server
}

// Shared returns the server that all tests of this binary share.
func Shared(t testing.TB) *Server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil {
		shared.server = launch(t, "")
	}
	return shared.server
}

// Start runs a server for one test. Given a region, it accepts no other.
func Start(t testing.TB, region string) *Server {
	t.Helper()
	s := launch(t, region)
	t.Cleanup(func() { s.process.Stop() })
	return s
}

func launch(t testing.TB, region string) *Server {
	t.Helper()
	dir, err := server.TempDir("minio")
	testkit.Must(t, err)
	addr, err := server.FreeAddress()
	testkit.Must(t, err)
	s := &Server{Addr: addr, dir: dir, region: region}
	s.run(t)
	return s
}

func (s *Server) run(t testing.TB) {
	t.Helper()
	s.AccessKey, s.SecretKey = rand.Text()[:20], rand.Text()
	options := s3.Options{
		BaseEndpoint: aws.String(s.Endpoint()), Region: "us-east-1", UsePathStyle: true, RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(s.AccessKey, s.SecretKey, ""),
	}
	if s.region != "" {
		options.Region = s.region
	}
	s.Client = s3.New(options)
	env := []string{
		"HOME=" + s.dir, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_SCANNER_SPEED=slowest", "MINIO_CI_CD=on",
		"MINIO_ROOT_USER=" + s.AccessKey, "MINIO_ROOT_PASSWORD=" + s.SecretKey, "MINIO_SITE_REGION=" + s.region,
	}
	var err error
	s.process, err = server.Start(s.dir, env, testkit.Tool(t, "conda/bin/minio"), "server", "--quiet", "--address", s.Addr, "data")
	testkit.Must(t, err)
	testkit.Must(t, s.process.Await(func() error {
		_, err := s.Client.ListBuckets(context.Background(), nil)
		return err
	}))
}

// ChangeKeys restarts a server from [Start] with the same objects and new keys.
func (s *Server) ChangeKeys(t testing.TB) {
	t.Helper()
	s.process.Stop()
	s.run(t)
}

// Endpoint is the server's URL.
func (s *Server) Endpoint() string { return "http://" + s.Addr }

// Env returns the variables that lead a client to this server, and nowhere else.
func (s *Server) Env() []string { return s.EnvVia(s.Endpoint()) }

// EnvVia is Env for a client that goes through a proxy at endpoint.
func (s *Server) EnvVia(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_ENDPOINT_URL_S3=" + endpoint, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=" + s.AccessKey, "AWS_SECRET_ACCESS_KEY=" + s.SecretKey, "AWS_SESSION_TOKEN=",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_PROFILE=", "AWS_DEFAULT_PROFILE=", "AWS_REGION=", "AWS_DEFAULT_REGION=", "AWS_CA_BUNDLE=", "AWS_WEB_IDENTITY_TOKEN_FILE=",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI=", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=",
	}
}
