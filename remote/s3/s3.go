// Package s3 is a [remote.Store] for one bucket of Amazon S3 or a compatible
// store.
//
// A file's version is its ETag. Every read sends it in If-Match, and also checks
// the response, because some stores ignore conditions or ranges. A prefix hides an
// object of the same name. Keys with an empty, "." or ".." part are not valid
// paths, and are left out of listings.
package s3

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"golang.org/x/sync/semaphore"

	"ndfs/internal/memo"
	"ndfs/remote"
)

// Options override the AWS environment variables and profile files.
type Options struct {
	// Endpoint is the URL of a store other than Amazon's.
	Endpoint string
	// Region is the region to try first. If the store names another, that is used.
	Region  string
	Profile string
	// NoSignRequest sends no credentials, for public buckets.
	NoSignRequest bool
	// PathStyle puts the bucket in the URL's path, not in its host name.
	PathStyle bool
}

type store struct {
	bucket string
	opts   Options

	signed  *memo.LRU[signedGet]
	buffers *buffers
	copying *semaphore.Weighted // one for each request that copies
	// lacksCRC is set once the store has refused or ignored CRC32 for an upload.
	lacksCRC atomic.Bool

	// A session never changes, so requests load it without a lock. renewing is held
	// only to replace it, so that many failing requests renew it once.
	session  atomic.Pointer[session]
	renewing sync.Mutex
}

// New returns the store of a bucket, which may be the ARN of an access point. It
// reads the configuration, but sends no request.
func New(ctx context.Context, bucket string, opts Options) (remote.Store, error) {
	if bucket == "" || strings.Contains(bucket, "@") || (strings.Contains(bucket, "/") && !arn.IsARN(bucket)) {
		return nil, errors.New("an S3 location has the form s3://bucket/key, with no credentials")
	}
	s := &store{
		bucket: bucket, opts: opts,
		signed: memo.NewLRU[signedGet](maxSigned), buffers: newBuffers(), copying: semaphore.NewWeighted(parallelCopies),
	}
	first, err := loadSession(ctx, opts)
	if err != nil {
		return nil, err
	}
	s.session.Store(first)
	return s, nil
}

// checkEndpoint validates an endpoint. Its error does not quote the URL, which may
// contain a password.
func checkEndpoint(endpoint string) error {
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || u.User != nil || (u.Scheme != "http" && u.Scheme != "https") {
		return errors.New("an S3 endpoint has the form http[s]://host[:port], with no credentials")
	}
	return nil
}

func (s *store) URL(path string) string {
	return "s3://" + s.bucket + strings.TrimSuffix(path, "/")
}

func (s *store) Close() error {
	s.session.Load().http.CloseIdleConnections()
	return nil
}

// isDirectoryBucket reports whether the name is that of a bucket of S3 Express, or
// of an access point to one.
func isDirectoryBucket(name string) bool {
	return strings.HasSuffix(name, "--x-s3") || strings.HasSuffix(name, "--xa-s3")
}

func keyOf(path string) string { return strings.TrimPrefix(path, "/") }

// versionOf drops an ETag's quotes, which some stores omit from listings.
func versionOf(etag *string) string {
	if etag == nil {
		return ""
	}
	return strings.Trim(*etag, `"`)
}
