package ndfs

import (
	"context"
	"errors"

	"ndfs/internal/browse"
	"ndfs/internal/resolve"
)

// Prefetch fetches containers, tensors, files or whole directories into the cache. A
// path in a mount fills that mount's cache. A path that fails does not stop the others.
//
// It returns nil only if everything is in the cache at the end. It calls progress,
// which may be nil, with the length of each further piece, one call at a time. To know
// the total beforehand, use a [Prefetcher].
func (c *Client) Prefetch(ctx context.Context, paths []string, progress func(bytes int64)) error {
	p := c.NewPrefetcher()
	defer p.Close()
	var failures []error
	for _, path := range paths {
		failures = append(failures, p.Add(ctx, path))
	}
	return errors.Join(append(failures, p.Run(ctx, progress))...)
}

// Prefetcher is [Client.Prefetch] in steps: add paths, learn their size, and fetch
// them. It is for one goroutine at a time.
type Prefetcher struct {
	client *Client
	files  browse.Prefetcher
}

// NewPrefetcher returns a prefetcher with no paths. The caller closes it.
func (c *Client) NewPrefetcher() *Prefetcher { return &Prefetcher{client: c} }

// Add finds the files of a path, and reads the indexes of its containers. In a
// directory it goes on after a failure, so it may add files and still return an error.
func (p *Prefetcher) Add(ctx context.Context, path string) error {
	_, err := resolve.Use(ctx, p.client.resolver, path, func(node browse.Node) (struct{}, error) {
		return struct{}{}, p.files.Add(ctx, node)
	})
	return err
}

// Size counts the files that have been added, each only once, and their bytes.
func (p *Prefetcher) Size() (files int, bytes int64) { return p.files.Size() }

// Run fetches the files that have been added, as [Client.Prefetch] does.
func (p *Prefetcher) Run(ctx context.Context, progress func(bytes int64)) error {
	return p.files.Run(ctx, orIgnore(progress))
}

// Close forgets the files, and ends the connections to any mounts.
func (p *Prefetcher) Close() error {
	p.files.Close()
	return nil
}
