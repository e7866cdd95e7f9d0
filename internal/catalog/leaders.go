package catalog

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"ndfs/internal/formats"
	"ndfs/internal/memo"
	"ndfs/remote"
)

const (
	// Any name that does not exist may be a set's, and only a scan of its directory
	// can tell. A scan is trusted for this many times as long as it took, so that
	// misses in a huge directory stay cheap.
	scanWorth = 20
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
	leaders        map[string][]string
	started, until time.Time
}

func (s *scans) get(dir string) (scan, bool) {
	known, _ := s.byDir.Get(dir)
	return known, time.Now().Before(known.until)
}

func (s *scans) put(dir string, made scan) {
	s.byDir.Put(dir, made, 1+int64(len(made.leaders)))
}

// List also forgets the directory's scan, so that each listed set is found by name.
func (c *Catalog) List(ctx context.Context, dir string) ([]remote.Info, error) {
	c.scans.put(dir, scan{})
	return c.Store.List(ctx, dir)
}

// Leaders returns the files in dir whose SetName is name, in order.
func (c *Catalog) Leaders(ctx context.Context, dir, name string) ([]remote.Info, error) {
	known, ok := c.scans.get(dir)
	if !ok {
		var err error
		known, err = c.scans.running.Join(dir, func() (scan, error) { return c.scan(dir) }).Wait(ctx)
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
	}
	paths := known.leaders[name]
	// The usual name needs no scan, be that old or forbidden.
	if usual := path.Join(dir, name+".index.json"); !slices.Contains(paths, usual) && (c.Local() || time.Since(known.started) > c.opts.MaxAge) {
		paths = append(slices.Clip(paths), usual)
	}
	var leaders []remote.Info
	for _, candidate := range paths {
		if file, err := c.StatFile(ctx, candidate); err == nil {
			leaders = append(leaders, file)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return leaders, nil
}

func (c *Catalog) scan(dir string) (scan, error) {
	made := scan{leaders: make(map[string][]string), started: time.Now()}
	names, err := c.names(dir)
	if err != nil {
		return scan{}, err
	}
	for _, name := range names {
		if set, kind := formats.SetLedBy(name); kind != nil {
			made.leaders[set] = append(made.leaders[set], path.Join(dir, name))
		}
	}
	made.until = time.Now().Add(min(time.Since(made.started), c.opts.Timeout) * scanWorth)
	c.scans.put(dir, made)
	return made, nil
}

func (c *Catalog) names(dir string) (names []string, err error) {
	if c.Local() {
		entries, err := os.ReadDir(dir) // far cheaper than a listing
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
