package daemon

import (
	"context"
	"errors"
	"io/fs"

	"ndfs/internal/errkind"
	"ndfs/internal/resolve"
	"ndfs/internal/spool"
	"ndfs/internal/stores"
	"ndfs/remote"
)

// Writing has the options that make a mount fit for ordinary programs.
type Writing struct {
	// Files shows containers as the files that they are. Writable implies it.
	Files    bool
	Writable bool
	// SpoolDir defaults to a directory beside the cache.
	SpoolDir string
}

// complete checks the options, and fills in their defaults.
func (w Writing) complete(source stores.Location, cacheDir string) (_ Writing, err error) {
	switch {
	case !w.Writable && w.SpoolDir != "":
		return w, errkind.Invalidf("--spool-dir has no use without --writable")
	case !w.Writable:
		return w, nil
	case source.Kind().ReadOnly:
		return w, errkind.Invalidf("%s cannot be written, so --writable is not possible: --files shows it to ordinary programs", source)
	}
	w.Files = true
	w.SpoolDir, err = spool.DirFor(w.SpoolDir, cacheDir)
	return w, err
}

// statRoot describes the source. For a writable mount it also opens the spool, which lets a
// prefix that has no objects yet be an empty folder.
func (d *daemon) statRoot(ctx context.Context, source stores.Location) (remote.Info, error) {
	root, statErr := resolve.Stat(ctx, d.catalog, source.Path)
	if statErr == nil && root.Kind == remote.File && d.opts.Writing.Writable {
		return root, errkind.Invalidf("%s is a file, and --writable needs a folder: mount the one that holds it", source)
	}
	if !d.opts.Writing.Writable || statErr != nil && !errors.Is(statErr, fs.ErrNotExist) {
		return root, statErr
	}
	if statErr != nil {
		root = remote.Info{Path: source.Path, Kind: remote.Dir}
		if _, err := d.catalog.Stat(ctx, "/"); err != nil { // no such bucket
			return root, err
		}
	}
	var err error
	if d.spool, err = spool.Open(ctx, d.catalog, spool.Options{
		Dir: d.opts.Writing.SpoolDir, Root: root.Path, Timeout: d.opts.Timeout, S3: source.S3Options(d.opts.Options), Log: d.log,
	}); err != nil {
		return root, err
	}
	d.closers = append(d.closers, d.spool.Close)
	if _, isHeld := d.spool.Lookup(root.Path); statErr != nil && !isHeld {
		return root, statErr
	}
	for _, kept := range d.spool.Status().Kept {
		d.log.Warn("a save is waiting for `ndfs push`", "path", kept.URL, "error", kept.Error)
	}
	return root, nil
}
