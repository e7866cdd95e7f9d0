package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"ndfs/format"
	"ndfs/internal/formats"
	"ndfs/internal/memo"
	"ndfs/internal/objects"
	"ndfs/remote"
)

// Parallelism limits how many files one call stats, probes or indexes at once.
const Parallelism = 32

// SetIndex returns one index for the current versions of all the shards in a leader's
// set. formats.SetLedBy must accept the leader's name.
func (c *Catalog) SetIndex(ctx context.Context, leader string) (*Index, error) {
	return retryIfReplaced(func() (*Index, error) {
		file, err := c.StatFile(ctx, leader)
		if err != nil {
			return nil, err
		}
		set, err := c.setOf(ctx, file)
		if err != nil {
			return nil, c.withFileName(file, err)
		}
		shards, err := c.statShards(ctx, path.Dir(leader), set.Shards)
		if err != nil {
			return nil, c.withFileName(file, err)
		}
		version, _ := versionOf(shards)
		return memo.Get(ctx, c.results, objects.Key(file)+version, func(ctx context.Context) (*Index, int64, error) {
			container, err := c.joinShards(ctx, set, shards)
			if err != nil {
				return nil, 0, c.withFileName(file, err)
			}
			ix, bytes := c.newIndex(container, shards, file)
			return ix, bytes, nil
		})
	})
}

// LeadsSet reports whether a file really is the leader of a set. It may read the start
// of the file. formats.SetLedBy must accept the file's name.
func (c *Catalog) LeadsSet(ctx context.Context, file remote.Info) (bool, error) {
	_, kind := formats.SetLedBy(path.Base(file.Path))
	if kind.Leads == nil {
		return true, nil
	}
	return c.probe(ctx, file, "leader", kind.HeadBytes, kind.Leads)
}

func (c *Catalog) setOf(ctx context.Context, leader remote.Info) (*formats.Set, error) {
	return memo.Get(ctx, c.results, objects.Key(leader)+"set", func(ctx context.Context) (*formats.Set, int64, error) {
		object, err := c.Open(leader)
		if err != nil {
			return nil, 0, err
		}
		defer object.Close()
		name := path.Base(leader.Path)
		_, kind := formats.SetLedBy(name)
		set, err := kind.Open(name, object.HeaderReader(ctx), leader.Size)
		if err != nil {
			return nil, 0, err
		}
		return set, set.Bytes, nil
	})
}

// statShards returns the current version of each shard. It runs at every lookup in a
// set, so where possible it uses one listing instead of a stat for each shard.
func (c *Catalog) statShards(ctx context.Context, dir string, names []string) ([]remote.Info, error) {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = path.Join(dir, name)
	}
	missing := func(name string) error {
		return fmt.Errorf("shard %s is missing: %w", path.Base(name), format.ErrCorrupt)
	}
	listing, listed, err := c.ListTogether(ctx, paths)
	if err != nil {
		return nil, err
	}
	if !listed {
		return inParallel(paths, func(name string) (remote.Info, error) {
			file, err := c.StatFile(ctx, name)
			if errors.Is(err, fs.ErrNotExist) {
				err = missing(name)
			}
			return file, err
		})
	}
	shards := make([]remote.Info, len(paths))
	for i, name := range paths {
		var found bool
		if shards[i], found = objects.Find(listing, name); !found || shards[i].Kind != remote.File {
			return nil, missing(name)
		}
	}
	return shards, nil
}

// inParallel calls work for every input, and waits for all the calls. It returns the
// results in order, or the error of the first input that failed.
func inParallel[In, Out any](inputs []In, work func(In) (Out, error)) ([]Out, error) {
	results, errs := make([]Out, len(inputs)), make([]error, len(inputs))
	var group errgroup.Group
	group.SetLimit(Parallelism)
	for i, input := range inputs {
		group.Go(func() error {
			results[i], errs[i] = work(input)
			return errs[i]
		})
	}
	if group.Wait() != nil {
		return nil, errs[slices.IndexFunc(errs, func(err error) bool { return err != nil })]
	}
	return results, nil
}

func (c *Catalog) joinShards(ctx context.Context, set *formats.Set, files []remote.Info) (*format.Container, error) {
	shards, err := inParallel(files, func(file remote.Info) (*format.Container, error) {
		ix, err := c.indexOf(ctx, file)
		if err != nil {
			return nil, err
		}
		if ix.HoldsRecords {
			return nil, c.withFileName(file, formats.ErrRecords)
		}
		return ix.Container, nil
	})
	if err != nil {
		return nil, err
	}
	return set.Join(shards)
}
