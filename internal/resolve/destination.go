package resolve

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ndfs/internal/errkind"
	"ndfs/internal/export"
	"ndfs/internal/stores"
	"ndfs/remote"
	"ndfs/remote/retry"
)

// Dest is where a container is to be saved.
type Dest struct {
	stores.Location
	// Ending picks the format. It has no dot, and is in lower case.
	Ending string
	// mountDir is set if the container's folder is in a mount of ndfs.
	mountDir string
}

// Destination parses a DEST, and refuses one that is in a read-only store or mount.
func Destination(name string) (d Dest, err error) {
	if d.Location, err = stores.Parse(name); err != nil {
		return d, err
	}
	if err := d.CheckWritable(); err != nil {
		return d, err
	}
	d.Ending = strings.ToLower(strings.TrimPrefix(path.Ext(d.Path), "."))
	if !slices.Contains(export.Formats(), d.Ending) || strings.HasSuffix(name, "/") {
		return d, errkind.Invalidf("%s: DEST must end in one of .%s", stores.WithoutQuery(name), strings.Join(export.Formats(), ", ."))
	}
	folder := d.Location
	folder.Path = path.Dir(folder.Path)
	inside, err := findInMount(folder)
	if inside != nil {
		folder.Path = inside.followLinks()
		inside, err = findInMount(folder)
	}
	if inside == nil {
		return d, err
	}
	d.mountDir = inside.Dir
	if about := new(unix.Statfs_t); unix.Statfs(inside.Dir, about) == nil && about.Flags&unix.ST_RDONLY != 0 {
		return d, errkind.Mark(fmt.Errorf("cannot write %s: %s is a read-only mount of ndfs; mount it with --writable, or save to its source, %s",
			d.Location, inside.Dir, stores.WithoutQuery(inside.Source)), unix.EROFS)
	}
	return d, nil
}

// EditableStore is a store that a save can also remove and rename files in.
type EditableStore interface {
	remote.Store
	remote.Editor
}

// OpenStore returns the store to write a destination through. The caller closes it.
func (r *Resolver) OpenStore(ctx context.Context, d Dest) (EditableStore, error) {
	store, err := d.Open(ctx, r.opts)
	if err != nil {
		return nil, err
	}
	editable := retry.Wrap(store, retry.Options{Timeout: r.opts.Timeout}).(EditableStore)
	if d.mountDir != "" {
		return mountStore{editable, d.mountDir}, nil
	}
	return editable, nil
}
