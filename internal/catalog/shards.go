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
	"ndfs/remote"
)

// Parallelism bounds the files that are asked about or indexed at once.
const Parallelism = 32

// SetIndex returns one index for the current versions of all the shards that a
// file leads: an X.index.json, or the first part of a split GGUF model.
func (c *Catalog) SetIndex(ctx context.Context, leader string) (*Index, error) {
	return chase(func() (*Index, error) {
		file, err := c.StatFile(ctx, leader)
		if err != nil {
			return nil, err
		}
		var listed *manifest
		var paths []string
		if isGGUF(leader) {
			paths = splitPaths(leader)
		} else if listed, err = c.manifestOf(ctx, file); err != nil {
			return nil, err
		} else {
			for _, shard := range listed.shards {
				paths = append(paths, path.Join(path.Dir(leader), shard))
			}
		}
		shards, err := inParallel(paths, func(shard string) (remote.Info, error) { return c.statShard(ctx, shard) })
		if err != nil {
			return nil, c.blame(file, err)
		}
		version, _ := versionOf(shards)
		return derive(ctx, c, keyOf(file)+version, func(ctx context.Context) (*Index, int64, error) {
			container, err := c.joinShards(ctx, shards, listed)
			if err != nil {
				return nil, 0, c.blame(file, err)
			}
			ix, bytes := c.newIndex(container, shards, file)
			return ix, bytes, nil
		})
	})
}

func (c *Catalog) statShard(ctx context.Context, name string) (remote.Info, error) {
	file, err := c.StatFile(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("shard %s is missing: %w", path.Base(name), format.ErrCorrupt)
	}
	return file, err
}

// inParallel returns each input's result, or the error of the first that failed.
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

func (c *Catalog) joinShards(ctx context.Context, files []remote.Info, listed *manifest) (*format.Container, error) {
	shards, err := inParallel(files, func(file remote.Info) (*Index, error) { return c.indexOf(ctx, file) })
	if err != nil {
		return nil, err
	}
	all := &format.Container{Format: shards[0].Format, Named: true, Metadata: shards[0].Metadata}
	if listed != nil {
		all.Metadata, err = listed.addMetadata(all.Metadata), listed.check(shards)
	} else {
		err = checkSplit(shards)
	}
	if err != nil {
		return nil, err
	}
	for i, shard := range shards {
		if len(all.Tensors)+len(shard.Tensors) > format.MaxTensors {
			return nil, fmt.Errorf("the shards hold more than %d tensors: %w", format.MaxTensors, format.ErrLimit)
		}
		for _, t := range shard.Tensors {
			all.Tensors = append(all.Tensors, relocated(t, int32(i), int32(len(all.Members))))
		}
		for _, member := range shard.Members {
			member.File = int32(i)
			all.Members = append(all.Members, member)
		}
		all.Skipped = append(all.Skipped, shard.Skipped...)
	}
	return all, nil
}

// relocated returns a shard's tensor as the set sees it.
func relocated(t format.Tensor, file, membersBefore int32) format.Tensor {
	if t.Data.File = file; t.Data.Member > 0 {
		t.Data.Member += membersBefore
	}
	if parts := t.Sparse; parts != nil {
		t.Sparse = &format.Sparse{Values: relocated(parts.Values, file, membersBefore), Indices: relocated(parts.Indices, file, membersBefore)}
		if parts.Indptr != nil {
			indptr := relocated(*parts.Indptr, file, membersBefore)
			t.Sparse.Indptr = &indptr
		}
	}
	return t
}
