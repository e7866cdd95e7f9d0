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

// A store that cannot list by prefix must list a whole directory to find leaders.
// Such a store has real directories, whose modification time changes when an entry
// is added or removed. So the result of one scan is reused until that time changes.

const (
	// Modification times are coarse, so two changes close together may get the same
	// time. A scan is trusted only if the time was unchanged for settleTime before it.
	settleTime = 2 * time.Second
	// A scan is reused without any check for scanReuse times its own duration, up to
	// MaxAge. This limits the cost for a directory that keeps changing.
	scanReuse = 20
	// maxScanEntries limits the total number of cached directories and set names.
	maxScanEntries = 100_000
)

// scans caches the possible leaders in each directory. Both fields have their own
// locks, and neither lock is held during a scan.
type scans struct {
	running memo.Group[scan]
	byDir   *memo.LRU[scan]
}

// scan is the result of listing one directory. It does not change once it is cached.
type scan struct {
	// leaders maps a set's name to the paths of its possible leaders.
	leaders map[string][]string
	// modified is the directory's modification time. firstSeen is when a scan first saw
	// that value.
	modified, firstSeen time.Time
	// started is when the scan began. Before reuseUntil, it is used without a stat.
	started, reuseUntil time.Time
}

// List lists a directory. It also drops the directory's cached scan, so that a lookup
// finds every set that the listing shows.
func (c *Catalog) List(ctx context.Context, dir string) ([]remote.Info, error) {
	c.scans.byDir.Put(dir, scan{}, 1)
	return c.Store.List(ctx, dir)
}

// scannedLeaders returns the paths in dir that may lead a set of the given name.
func (c *Catalog) scannedLeaders(ctx context.Context, dir, name string) ([]string, error) {
	cached, _ := c.scans.byDir.Get(dir)
	if time.Now().Before(cached.reuseUntil) {
		return cached.leaders[name], nil
	}
	info, err := c.Stat(ctx, dir)
	if err == nil && (!info.ModTime.Equal(cached.modified) || cached.started.Sub(cached.firstSeen) < settleTime) {
		cached, err = c.scans.running.Join(dir, func() (scan, error) { return c.scan(dir, info.ModTime, cached) }).Wait(ctx)
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	return cached.leaders[name], err
}

func (c *Catalog) scan(dir string, modified time.Time, last scan) (scan, error) {
	result := scan{leaders: make(map[string][]string), modified: modified, firstSeen: time.Now(), started: time.Now()}
	if !modified.IsZero() && modified.Equal(last.modified) {
		result.firstSeen = last.firstSeen
	}
	names, err := c.names(dir)
	if err != nil {
		return scan{}, err
	}
	for _, name := range names {
		if set, kind := formats.SetLedBy(name); kind != nil {
			result.leaders[set] = append(result.leaders[set], path.Join(dir, name))
		}
	}
	result.reuseUntil = time.Now().Add(min(time.Since(result.started)*scanReuse, c.opts.MaxAge))
	c.scans.byDir.Put(dir, result, 1+int64(len(result.leaders)))
	return result, nil
}

func (c *Catalog) names(dir string) (names []string, err error) {
	if c.Local() {
		entries, err := os.ReadDir(dir) // much cheaper than Store.List, which stats each entry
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
