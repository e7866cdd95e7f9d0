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

// SetIndex returns one index for the current versions of all the files in a leader's
// set. formats.SetLedBy must accept the leader's name.
func (c *Catalog) SetIndex(ctx context.Context, leader string) (*Index, error) {
	name, kind := formats.SetLedBy(path.Base(leader))
	return RetryIfReplaced(func() (*Index, error) {
		near, err := c.listNear(ctx, path.Dir(leader), name)
		if err != nil {
			return nil, err
		}
		file, found := objects.Find(near, leader)
		if !found || file.Kind != remote.File {
			if file, err = c.StatFile(ctx, leader); err != nil {
				return nil, err
			}
		}
		leaders, err := c.withPeers(ctx, kind, file)
		if err != nil {
			return nil, c.withFileName(file, err)
		}
		set, err := c.setOf(ctx, kind, leaders)
		if err != nil {
			return nil, c.withFileName(file, err)
		}
		return c.join(ctx, set, leaders, near)
	})
}

// listNear returns the listing in which Leaders finds a set, or nil. It is usually still
// cached, and often has all the set's files.
func (c *Catalog) listNear(ctx context.Context, dir, set string) ([]remote.Info, error) {
	if !c.ListsPrefixes() {
		return nil, nil
	}
	listing, complete, err := c.ListPrefix(ctx, dir, formats.LeadersOf(set).Prefix())
	if !complete {
		return nil, err
	}
	return listing, err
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

// withPeers returns all the leaders of a set.
func (c *Catalog) withPeers(ctx context.Context, kind *formats.SetFormat, leader remote.Info) (leaders []remote.Info, err error) {
	var (
		listing []remote.Info
		peers   []string
	)
	dir, name := path.Split(leader.Path)
	if kind.Peers != nil {
		peers, err = kind.Peers(name, func() (names []string, err error) {
			listing, err = c.Store.List(ctx, path.Clean(dir))
			for _, file := range listing {
				if file.Kind == remote.File {
					names = append(names, path.Base(file.Path))
				}
			}
			return names, err
		})
	}
	if peers == nil {
		return []remote.Info{leader}, err
	}
	for _, peer := range peers {
		file, _ := objects.Find(listing, dir+peer)
		leaders = append(leaders, file)
	}
	return leaders, nil
}

func (c *Catalog) setOf(ctx context.Context, kind *formats.SetFormat, leaders []remote.Info) (*formats.Set, error) {
	version, _ := versionOf(leaders)
	return memo.Get(ctx, c.results, objects.Key(leaders[0])+"set "+version, func(ctx context.Context) (*formats.Set, int64, error) {
		set, err := inRoom(ctx, c, parseRoom, leaders[0].Path, func(m *meter) (*formats.Set, error) { return c.openSet(ctx, kind, leaders, m) })
		if err != nil {
			return nil, 0, err
		}
		return set, set.Bytes, nil
	})
}

func (c *Catalog) openSet(ctx context.Context, kind *formats.SetFormat, leaders []remote.Info, m *meter) (*formats.Set, error) {
	files := make([]format.File, len(leaders))
	for i, leader := range leaders {
		object, err := c.Open(leader)
		if err != nil {
			return nil, err
		}
		defer object.Close()
		if len(leaders) > 1 {
			object.WillNeed(0, min(leader.Size, format.MaxHeaderBytes)) // they are parsed in turn
		}
		files[i] = format.File{Name: path.Base(leader.Path), ReaderAt: m.reader(object.HeaderReader(ctx)), Size: leader.Size}
	}
	return kind.Open(files...)
}

// join returns the index of the current versions of a set's files. Every container of
// several files comes from here. near is a listing that may have them all.
func (c *Catalog) join(ctx context.Context, set *formats.Set, leaders, near []remote.Info) (*Index, error) {
	files, err := c.statFiles(ctx, path.Dir(leaders[0].Path), set, near)
	if err != nil {
		return nil, c.withFileName(leaders[0], err)
	}
	all := slices.Concat(leaders, files)
	version, _ := versionOf(all)
	return memo.Get(ctx, c.results, objects.Key(leaders[0])+"files "+version, func(ctx context.Context) (*Index, int64, error) {
		own, others := all, []remote.Info(nil)
		if set.Sharded {
			own, others = files, leaders
		}
		container, err := inRoom(ctx, c, joinRoom, leaders[0].Path, func(m *meter) (*format.Container, error) {
			parts, err := inParallel(own, func(file remote.Info) (formats.Part, error) { return c.partOf(ctx, set, leaders[0], file, m) })
			if err != nil {
				return nil, err
			}
			return set.Join(parts)
		})
		if err != nil {
			return nil, 0, c.withFileName(leaders[0], err)
		}
		ix, bytes := c.newIndex(container, own, others...)
		return ix, bytes, nil
	})
}

func (c *Catalog) partOf(ctx context.Context, set *formats.Set, leader, file remote.Info, m *meter) (formats.Part, error) {
	part := formats.Part{Size: file.Size, Reader: c.readerOf(ctx, file)}
	if set.Confined && c.Local() && file.Path != leader.Path {
		return part, c.checkConfined(ctx, path.Dir(leader.Path), file)
	} else if !set.Sharded {
		return part, nil
	}
	if err := m.WillHold(0); err != nil {
		return part, err
	}
	ix, err := c.indexOf(ctx, file)
	switch {
	case err != nil:
		return part, err
	case ix.HoldsRecords:
		return part, c.withFileName(file, formats.ErrRecords)
	case ix.Container.Files != nil:
		return part, c.withFileName(file, errShardOfSeveralFiles)
	}
	if err := m.WillHold(bytesOf(ix.Container) / indexPerHeader); err != nil {
		return part, err
	}
	part.Container = ix.Container
	return part, nil
}

var errShardOfSeveralFiles = fmt.Errorf("a shard cannot have external data: %w", format.ErrUnsupported)

// statFiles returns the current version of each of a set's Files. It runs at every lookup
// in the set, so where possible it uses one listing instead of a stat for each file.
func (c *Catalog) statFiles(ctx context.Context, dir string, set *formats.Set, near []remote.Info) ([]remote.Info, error) {
	paths := make([]string, len(set.Files))
	for i, name := range set.Files {
		paths[i] = path.Join(dir, name)
	}
	missing := func(name string) error { return set.Missing(set.Files[slices.Index(paths, name)]) }
	if files, lacking := findFiles(near, paths); lacking == "" {
		return files, nil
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
	files, lacking := findFiles(listing, paths)
	if lacking != "" {
		return nil, missing(lacking)
	}
	return files, nil
}

// findFiles returns the named files of a listing, or the first name that it lacks.
func findFiles(listing []remote.Info, names []string) (files []remote.Info, lacking string) {
	for _, name := range names {
		file, found := objects.Find(listing, name)
		if !found || file.Kind != remote.File {
			return nil, name
		}
		files = append(files, file)
	}
	return files, ""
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
