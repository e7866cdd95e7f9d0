package catalog

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"time"

	"ndfs/internal/formats"
	"ndfs/internal/memo"
	"ndfs/remote"
)

// A store that cannot list by prefix has real directories, whose time changes with
// their names. So one scan of a directory serves until that happens.

const (
	// A directory's time has settled when it has stayed the same for this long.
	// Before that, a further change could leave it as it is.
	settleTime = 2 * time.Second
	// A scan of a directory that keeps changing is used for this many times as long
	// as it took, but for no longer than MaxAge.
	scanReuse = 20
	// maxScanEntries bounds the directories and leaders remembered.
	maxScanEntries = 100_000
)

// scans remembers, for directories, the names that may lead sets.
type scans struct {
	running memo.Group[scan]
	byDir   *memo.LRU[scan]
}

type scan struct {
	// leaders holds paths, by the name of their set.
	leaders map[string][]string
	// modified is the directory's time, which was first seen at seen.
	modified, seen time.Time
	started, until time.Time
}

// List also forgets the directory's scan, so that each listed set is found by name.
func (c *Catalog) List(ctx context.Context, dir string) ([]remote.Info, error) {
	c.scans.byDir.Put(dir, scan{}, 1)
	return c.Store.List(ctx, dir)
}

// scannedLeaders returns the paths in dir that may lead a set of the given name.
func (c *Catalog) scannedLeaders(ctx context.Context, dir, name string) ([]string, error) {
	known, _ := c.scans.byDir.Get(dir)
	if time.Now().Before(known.until) {
		return known.leaders[name], nil
	}
	info, err := c.Stat(ctx, dir)
	if err == nil && (!info.ModTime.Equal(known.modified) || known.started.Sub(known.seen) < settleTime) {
		known, err = c.scans.running.Join(dir, func() (scan, error) { return c.scan(dir, info.ModTime, known) }).Wait(ctx)
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	return known.leaders[name], err
}

func (c *Catalog) scan(dir string, modified time.Time, last scan) (scan, error) {
	made := scan{leaders: make(map[string][]string), modified: modified, seen: time.Now(), started: time.Now()}
	if !modified.IsZero() && modified.Equal(last.modified) {
		made.seen = last.seen
	}
	names, err := c.names(dir)
	if err != nil {
		return scan{}, err
	}
	for _, name := range names {
		if set, kind := formats.SetLedBy(name); kind != nil {
			made.leaders[set] = append(made.leaders[set], path.Join(dir, name))
		}
	}
	made.until = time.Now().Add(min(time.Since(made.started)*scanReuse, c.opts.MaxAge))
	c.scans.byDir.Put(dir, made, 1+int64(len(made.leaders)))
	return made, nil
}

func (c *Catalog) names(dir string) (names []string, err error) {
	if c.Local() {
		entries, err := os.ReadDir(dir) // far cheaper than a listing, which stats each name
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return names, err
	}
	infos, err := c.Store.List(c.Context(), dir)
	for _, info := range infos {
		names = append(names, path.Base(info.Path))
	}
	return names, err
}
