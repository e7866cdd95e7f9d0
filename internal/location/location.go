// Package location turns what a user writes for a source into a store and a path.
package location

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"time"

	"ndfs/internal/linkpath"
	"ndfs/remote"
	"ndfs/remote/hdfs"
	"ndfs/remote/local"
	"ndfs/remote/s3"
)

// Location is a path in a store.
type Location struct {
	// Scheme is "file", "s3" or "hdfs".
	Scheme string
	// Host is the bucket, or the namenode or nameservice.
	Host string
	// Path is absolute and clean.
	Path string
}

// Options configure stores.
type Options struct {
	S3 s3.Options
	// Timeout is how long a store may make no progress.
	Timeout time.Duration
	// Avoid is a local directory that is never entered.
	Avoid string
}

// stores lists every kind of store.
var stores = map[string]func(ctx context.Context, host string, opts Options) (remote.Store, error){
	"file": openLocal,
	"s3":   openS3,
	"hdfs": openHDFS,
}

//nolint:unparam // it must fit the list
func openLocal(_ context.Context, _ string, opts Options) (remote.Store, error) {
	return local.Store{Avoid: opts.Avoid}, nil
}

func openS3(ctx context.Context, bucket string, opts Options) (remote.Store, error) {
	return s3.New(ctx, bucket, opts.S3)
}

func openHDFS(_ context.Context, namenode string, _ Options) (remote.Store, error) {
	return hdfs.New(namenode)
}

// Parse reads a path or a URL. Only in a file:// URL is % an escape: keys and
// tensors have it in their names.
func Parse(source string) (Location, error) {
	scheme, rest, isURL := strings.Cut(source, "://")
	if !isURL || strings.Contains(scheme, "/") {
		return parseLocal(source)
	}
	host, name, _ := strings.Cut(rest, "/")
	scheme = strings.ToLower(scheme)
	switch _, known := stores[scheme]; {
	case strings.Contains(host, "@") || scheme == "s3" && strings.Contains(host, ":"):
		// The source is not quoted, since it may hold a secret.
		return Location{}, fmt.Errorf("a %s:// location cannot hold a user, a password or a key", scheme)
	case !known:
		return Location{}, fmt.Errorf("%s:// is not a known kind of location: use a path, file://, s3:// or hdfs://", scheme)
	case scheme != "file":
		return Location{scheme, host, path.Clean("/" + name)}, nil
	case host != "" && host != "localhost":
		return Location{}, fmt.Errorf("%s names the host %q: write file:///absolute/path", source, host)
	}
	if decoded, err := url.PathUnescape(name); err == nil {
		name = decoded
	}
	return parseLocal("/" + name)
}

func parseLocal(name string) (Location, error) {
	if name == "" {
		return Location{}, errors.New("a path cannot be empty")
	}
	name, err := linkpath.Absolute(name)
	if err != nil {
		return Location{}, err
	}
	// Links are followed only as far as a ".." depends on them.
	if i := strings.LastIndex(name+"/", "/../"); i > 0 {
		name = linkpath.Follow(name[:i], func(string) bool { return false }) + name[i:]
	}
	return Location{Scheme: "file", Path: filepath.Clean(name)}, nil
}

// Local reports whether the location is on this machine.
func (l Location) Local() bool { return l.Scheme == "file" }

func (l Location) String() string {
	if l.Local() {
		return l.Path
	}
	return l.Scheme + "://" + l.Host + strings.TrimSuffix(l.Path, "/")
}

// Open returns the location's store, which makes one attempt at each call.
func (l Location) Open(ctx context.Context, opts Options) (remote.Store, error) {
	return stores[l.Scheme](ctx, l.Host, opts)
}
