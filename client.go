package ndfs

import (
	"context"
	"time"

	"ndfs/internal/browse"
	"ndfs/internal/config"
	"ndfs/internal/resolve"
	"ndfs/internal/stores"
	"ndfs/remote/s3"
)

// Options configure a [Client]. The zero value gives the defaults of the ndfs command.
type Options struct {
	// CacheDir keeps the bytes that were fetched or inflated. The processes of one
	// user can share it. The default is "ndfs" in the user's cache directory.
	CacheDir string
	// CacheSize bounds the cache, in bytes. The default is half the free disk.
	CacheSize int64
	// Timeout is how long a store may make no progress. The default is 30 seconds.
	Timeout time.Duration
	// MetadataTTL is how soon a replaced file is seen. The default is one second.
	// With a negative value, every call asks the store again.
	MetadataTTL time.Duration
	// Format describes files of raw tensors, as "mshadow:RANK:DTYPE:GENERATION".
	// Every other format is recognised by its content.
	Format string
	// Containers are patterns, such as "*.weights", for more names that a
	// directory shows as containers.
	Containers []string
	// S3 overrides the AWS environment variables and profile files.
	S3 s3.Options
}

// Client reaches the files of any store. It is safe for concurrent use.
type Client struct{ resolver *resolve.Resolver }

// New checks the options. It touches no store and no disk until a path needs them.
func New(opts Options) (*Client, error) {
	resolver, err := resolve.New(stores.Options{Options: config.Options(opts)})
	if err != nil {
		return nil, err
	}
	return &Client{resolver}, nil
}

// Close ends the client's fetching and closes its connections. Close its checkpoints,
// files and prefetchers first. Its mounts are independent, and go on.
func (c *Client) Close() error { return c.resolver.Close() }

// use calls a method of the node that a path names.
func use[T any](ctx context.Context, c *Client, path string, method func(browse.Node, context.Context) (T, error)) (T, error) {
	return resolve.Use(ctx, c.resolver, path, func(node browse.Node) (T, error) { return method(node, ctx) })
}

// orIgnore lets a caller pass nil for progress.
func orIgnore(progress func(bytes int64)) func(bytes int64) {
	if progress == nil {
		return func(int64) {}
	}
	return progress
}
