package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"ndfs/internal/tree"
)

// prefetchFiles is how many files are fetched at once, which small ones need.
const prefetchFiles = 8

func init() { register(newPrefetchCommand) }

func newPrefetchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prefetch PATH...",
		Short: "Fill the cache",
		Long: `Fetch containers, tensors, files or whole directories into the cache, with the
containers' indexes. A PATH in a mount fills that mount's cache.`,
		Example: `  ndfs prefetch s3://models/vision/resnet-0000.params
  ndfs prefetch /mnt/m/llama`,
		Args: cobra.MinimumNArgs(1),
	}
	flags := addSourceFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		r, err := flags.newResolver()
		if err != nil {
			return err
		}
		defer r.close()
		p := prefetcher{resolver: r, seen: make(map[string]bool)}
		failed := forEach(paths, func(path string) error { return p.add(cmd.Context(), path) })
		if len(p.files) == 0 {
			return failed
		}
		return cmp.Or(p.fetch(cmd.Context()), failed)
	}
	return cmd
}

type prefetcher struct {
	*resolver
	files []tree.File
	// seen keeps a shard from counting both alone and in its set.
	seen map[string]bool
	// room is the size of the smallest cache that is to be filled, or 0.
	room int64
}

func (p *prefetcher) add(ctx context.Context, path string) error {
	found, err := p.resolve(ctx, path)
	if err != nil {
		return err
	}
	if err := p.noteCache(path); err != nil {
		return err
	}
	return found.walk(ctx, func(t target) error {
		files, err := filesOf(ctx, t)
		for _, file := range files {
			if key := tree.Origin(file); !p.seen[key] {
				p.files, p.seen[key] = append(p.files, file), true
			}
		}
		return err
	})
}

func (p *prefetcher) noteCache(path string) error {
	at, err := parseLocation(path)
	var room int64
	if inside, ok := findInMount(at); ok {
		room = inside.status.Cache.Limit
	} else if !at.Local() {
		err = p.cache.Prepare()
		room = p.cache.Stats().Limit
	}
	if room > 0 {
		p.room = min(room, cmp.Or(p.room, room))
	}
	return err
}

// filesOf indexes a container on the way. What is no container is still a file.
func filesOf(ctx context.Context, t target) ([]tree.File, error) {
	if container, ok := t.node.(*tree.Container); ok {
		if direct, ok := mountedPath(t.path); ok {
			_, _ = os.Stat(direct + "/" + errorPath) // has the daemon index it
		}
		files, err := container.Files(ctx)
		if container.IsSet() || !errors.Is(err, tree.ErrUnreadable) {
			return files, err
		}
	}
	node, err := tree.AsPlainFile(ctx, t.node)
	if file, ok := node.(tree.File); ok {
		return []tree.File{file}, nil
	}
	return nil, err
}

func (p *prefetcher) fetch(ctx context.Context) error {
	total, start := bytesOf(p.files), time.Now()
	if p.room > 0 && total > p.room {
		return fmt.Errorf("%s will not fit in a cache of %s: raise --cache-size, or name less", sizeString(total), sizeString(p.room))
	}
	bar := newProgress("fetching", total)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(prefetchFiles)
	for _, file := range p.files {
		group.Go(func() error { return readAll(ctx, file, bar.add) })
	}
	err := group.Wait()
	bar.finish()
	if err != nil {
		return err
	}
	if p.cache.Stats().Bypassed > 0 {
		return fmt.Errorf("the cache in %s had no room for all of %s: its disk is full, or its files are in use", p.flags.cacheDir, sizeString(total))
	}
	_, err = fmt.Printf("%s, %s, in %s\n", count(len(p.files), "file"), sizeString(total), time.Since(start).Round(time.Millisecond))
	return err
}
