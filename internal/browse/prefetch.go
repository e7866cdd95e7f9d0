package browse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"ndfs/internal/archive"
	"ndfs/internal/cache"
	"ndfs/internal/text"
	"ndfs/internal/tree"
)

// filesAtOnce lets small files share their round trips to the store.
const filesAtOnce = 8

// Cache describes the cache that reads of a tree fill.
type Cache struct {
	// Owner is empty for this process's cache, and else names the mount that has it.
	Owner string
	// Stats is nil if the tree is on a local disk, and so needs no room in a cache.
	Stats func() (cache.Stats, error)
}

// Prefetcher fills caches with the files of some nodes. The zero value is ready.
// It is for one goroutine, which closes it.
type Prefetcher struct {
	keys    []string
	batches []batch
}

// batch is the files that go to one cache.
type batch interface {
	size() (files int, bytes int64)
	run(ctx context.Context, progress func(n int64)) error
	close()
}

// batchFor returns the batch of a key, and makes it the first time.
func batchFor[B batch](p *Prefetcher, key string, start func() (B, error)) (B, error) {
	if i := slices.Index(p.keys, key); i >= 0 {
		return p.batches[i].(B), nil
	}
	b, err := start()
	if err == nil {
		p.keys, p.batches = append(p.keys, key), append(p.batches, b)
	}
	return b, err
}

// Add adds a node's files, and indexes its containers. In a directory it goes on
// after a failure, so files may have been added even if it returns an error.
func (p *Prefetcher) Add(ctx context.Context, node Node) error { return node.addTo(ctx, p) }

// Size counts what has been added, each file once.
func (p *Prefetcher) Size() (files int, bytes int64) {
	for _, b := range p.batches {
		moreFiles, moreBytes := b.size()
		files, bytes = files+moreFiles, bytes+moreBytes
	}
	return files, bytes
}

// Run fetches the files, and fails unless they are in their caches at the end. It
// never makes two calls of progress at once.
func (p *Prefetcher) Run(ctx context.Context, progress func(n int64)) error {
	var reporting sync.Mutex
	for _, b := range p.batches {
		err := b.run(ctx, func(n int64) {
			reporting.Lock()
			defer reporting.Unlock()
			progress(n)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Close ends the connections to daemons.
func (p *Prefetcher) Close() {
	for _, b := range p.batches {
		b.close()
	}
	*p = Prefetcher{}
}

// directBatch is files that this process reads.
type directBatch struct {
	cache Cache
	files []treeFile
	bytes int64
	// added keeps a shard from counting twice, alone and in its set.
	added map[string]bool
}

type treeFile struct {
	tree.File
	tree *tree.Tree
}

func (d Direct) addTo(ctx context.Context, p *Prefetcher) error {
	node, err := d.find(ctx)
	if err != nil {
		return err
	}
	key := fmt.Sprintf("cache %q %t", d.Cache.Owner, d.Cache.Stats != nil)
	b, _ := batchFor(p, key, func() (*directBatch, error) { return &directBatch{cache: d.Cache, added: make(map[string]bool)}, nil })
	return b.add(ctx, d.Tree, tree.AsContainer(node))
}

func (b *directBatch) add(ctx context.Context, t *tree.Tree, node tree.Node) error {
	_, isContainer := node.(*tree.Container)
	if dir, isDir := node.(tree.Dir); isDir && !isContainer {
		var failures []error
		err := eachChild(ctx, dir, func(_ string, child tree.Node, err error) {
			if err == nil {
				err = b.add(ctx, t, child)
			}
			failures = append(failures, err)
		})
		return errors.Join(append(failures, err)...)
	}
	files, err := filesOf(ctx, node)
	for _, file := range files {
		if origin := tree.Origin(file); !b.added[origin] {
			b.files, b.bytes, b.added[origin] = append(b.files, treeFile{file, t}), b.bytes+file.Stat().Size, true
		}
	}
	return err
}

// filesOf returns the files of a container, which it indexes on the way. A file
// that cannot be read as a container is still fetched, as a plain file.
func filesOf(ctx context.Context, node tree.Node) ([]tree.File, error) {
	if container, ok := node.(*tree.Container); ok {
		files, err := container.Files(ctx)
		if container.IsSet() || !errors.Is(err, tree.ErrUnreadable) {
			return files, err
		}
	}
	node, err := tree.AsPlainFile(ctx, node)
	if file, ok := node.(tree.File); ok {
		return []tree.File{file}, nil
	}
	return nil, err
}

func (b *directBatch) size() (int, int64) { return len(b.files), b.bytes }
func (b *directBatch) close()             {}

func (b *directBatch) run(ctx context.Context, progress func(n int64)) error {
	if b.cache.Stats == nil {
		return b.read(ctx, progress)
	}
	before, err := b.cache.Stats()
	if err != nil {
		return err
	}
	if before.Limit > 0 && b.bytes > before.Limit {
		return fmt.Errorf("%s will not fit in a cache of %s: raise --cache-size, or name less", text.Size(b.bytes), text.Size(before.Limit))
	}
	if err := b.read(ctx, progress); err != nil {
		return err
	}
	if cached, err := b.isCached(ctx, before); cached || err != nil {
		return err
	}
	return fmt.Errorf("the cache in %s had no room for all of %s: its disk is full, or its files are in use", before.Dir, text.Size(b.bytes))
}

func (b *directBatch) read(ctx context.Context, progress func(n int64)) error {
	group, ctx := errgroup.WithContext(cache.Keeping(ctx))
	group.SetLimit(filesAtOnce)
	for _, file := range b.files {
		group.Go(func() error {
			handle, err := file.Open(ctx)
			if err != nil {
				return err
			}
			defer handle.Close()
			_, err = archive.CRC32(ctx, handle.Extent, progress)
			return err
		})
	}
	return group.Wait()
}
