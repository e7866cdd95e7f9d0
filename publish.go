package ndfs

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"syscall"

	"ndfs/internal/export"
	"ndfs/internal/resolve"
	"ndfs/internal/stores"
	"ndfs/remote"
)

// publisher writes the files of one save. They all lie in the folder of dest.
type publisher struct {
	client  *Client
	store   resolve.EditableStore
	dest    stores.Location
	sources []*Checkpoint
	opts    SaveOptions
}

// publish writes one file, or else shards and then their index. A reader finds the earlier
// checkpoint, the new one or none, and never a mix.
func (p *publisher) publish(ctx context.Context, parts []export.Part) (err error) {
	var leaders, shards []string
	if p.opts.MaxShardBytes > 0 {
		if leaders, shards, err = p.earlier(ctx); err != nil {
			return err
		}
	}
	var total int64
	isNew := make(map[string]bool, len(parts))
	for _, part := range parts {
		total, isNew[part.Name] = total+part.Size, true
	}
	start := func() { orIgnore(p.opts.Start)(total) }
	if len(parts) == 1 {
		err = p.write(ctx, parts[0], start, p.sources)
	} else {
		start()
		err = p.writeSet(ctx, parts, leaders, slices.ContainsFunc(shards, func(name string) bool { return isNew[name] }))
	}
	if err != nil {
		return err
	}
	// The leaders go first: loaders prefer a single file to an index, and an index needs its shards.
	stale := slices.DeleteFunc(slices.Concat(leaders, shards), func(name string) bool { return isNew[name] })
	if err := p.remove(ctx, stale); err != nil {
		return fmt.Errorf("%s is saved, but a loader may still find the earlier one: %w", p.dest, err)
	}
	return nil
}

// earlier returns the files of the checkpoint that the save replaces.
func (p *publisher) earlier(ctx context.Context) (leaders, shards []string, err error) {
	listing, err := p.store.List(ctx, path.Dir(p.dest.Path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // on S3 a folder comes with its first file
		return nil, nil, fmt.Errorf("look for earlier shards: %w", err)
	}
	names, isDir := make([]string, len(listing)), make(map[string]bool)
	for i, entry := range listing {
		names[i] = path.Base(entry.Path)
		isDir[names[i]] = entry.Kind == remote.Dir
	}
	leaders, shards = export.Earlier(path.Base(p.dest.Path), names)
	for _, name := range slices.Concat(leaders, shards) {
		if !p.opts.Replace {
			return nil, nil, &fs.PathError{Op: "create", Path: p.at(name).String(), Err: syscall.EEXIST}
		} else if isDir[name] {
			return nil, nil, &fs.PathError{Op: "create", Path: p.at(name).String(), Err: syscall.EISDIR}
		}
	}
	return leaders, shards, nil
}

// writeSet writes shards and their index. If earlier shards have the same names, the new ones
// wait under others until all are whole. The earlier ones may be what is being read.
func (p *publisher) writeSet(ctx context.Context, parts []export.Part, leaders []string, sameNames bool) error {
	shards, index := parts[:len(parts)-1], parts[len(parts)-1]
	var written []string
	for i, shard := range shards {
		if sameNames {
			shard.Name = ".ndfs-" + rand.Text() + "-" + shard.Name + ".tmp"
		}
		var toCheck []*Checkpoint
		if i == len(shards)-1 {
			toCheck = p.sources
		}
		if err := p.write(ctx, shard, func() {}, toCheck); err != nil {
			return errors.Join(err, p.remove(ctx, written))
		}
		written = append(written, shard.Name)
	}
	// What is left takes little time, and would do harm if it stopped halfway.
	ctx = context.WithoutCancel(ctx)
	if sameNames {
		indexes := slices.DeleteFunc(slices.Clone(leaders), func(name string) bool { return name == path.Base(p.dest.Path) })
		if err := p.remove(ctx, indexes); err != nil {
			return errors.Join(err, p.remove(ctx, written))
		}
		for i, shard := range shards {
			err := p.store.Rename(ctx, p.at(written[i]).Path, p.at(shard.Name).Path)
			if p.client.resolver.Forget(p.at(shard.Name)); err != nil {
				return fmt.Errorf("the shards from %s on are still named .ndfs-*.tmp, and there is no index: %w", shard.Name, err)
			}
		}
	}
	if err := p.write(ctx, index, func() {}, nil); err != nil {
		return fmt.Errorf("the shards are written, but not their index: %w", err)
	}
	return nil
}

// write calls started once the file is accepted, and commits it only if none of sources has changed.
func (p *publisher) write(ctx context.Context, part export.Part, started func(), sources []*Checkpoint) (err error) {
	at := p.at(part.Name)
	w, err := p.store.Create(ctx, at.Path, part.Size, p.opts.Replace)
	if err != nil {
		return err
	}
	defer func() {
		if errors.Is(err, context.Canceled) && ctx.Err() != nil {
			err = fmt.Errorf("%s was not saved: %w", p.dest, context.Cause(ctx))
		}
		err = errors.Join(err, w.Abort()) // which does nothing after a commit
	}()
	started()
	if err := part.CopyTo(ctx, progressWriter{w, orIgnore(p.opts.Progress)}); err != nil {
		return err
	}
	if err := checkUnchanged(sources); err != nil {
		return err
	}
	if err := w.Commit(); err != nil {
		return err
	}
	p.client.resolver.Forget(at)
	return nil
}

// remove deletes files in order, even if ctx has ended.
func (p *publisher) remove(ctx context.Context, names []string) error {
	for _, name := range names {
		err := p.store.Remove(context.WithoutCancel(ctx), p.at(name).Path)
		if p.client.resolver.Forget(p.at(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (p *publisher) at(name string) stores.Location {
	at := p.dest
	at.Path = path.Join(path.Dir(at.Path), name)
	return at
}

type progressWriter struct {
	io.Writer
	progress func(bytes int64)
}

func (w progressWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.progress(int64(n))
	return n, err
}
