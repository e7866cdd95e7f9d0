package catalog

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"ndfs/internal/formats"
	"ndfs/remote"
)

// Leaders returns, in order, the files in dir that may be the leader of the set with the
// given name. A leader is the file that defines a set, such as its manifest or its first
// shard.
//
// Every lookup of a missing name calls Leaders, so finding nothing must be cheap even
// in a very large directory.
func (c *Catalog) Leaders(ctx context.Context, dir, name string) ([]remote.Info, error) {
	names := formats.LeadersOf(name)
	if !c.ListsPrefixes() {
		paths, err := c.scannedLeaders(ctx, dir, name)
		if err != nil {
			return nil, err
		}
		return c.statLeaders(ctx, dir, names.Usual, paths)
	}
	listed, complete, err := c.ListPrefix(ctx, dir, names.Prefix())
	if complete || err != nil {
		return leadersAmong(listed, name, names.Prefix()), err
	}
	// Too many names have this prefix. List the longer prefixes that a leader can have.
	narrower, err := inParallel(names.Starts, func(start string) ([]remote.Info, error) {
		listed, _, err := c.ListPrefix(ctx, dir, start)
		return leadersAmong(listed, name, start), err
	})
	if leaders := slices.Concat(narrower...); len(leaders) > 0 || err != nil {
		slices.SortFunc(leaders, func(a, b remote.Info) int { return strings.Compare(a.Path, b.Path) })
		return leaders, err
	}
	return c.statLeaders(ctx, dir, names.Usual, nil)
}

func leadersAmong(listing []remote.Info, name, prefix string) (leaders []remote.Info) {
	for _, file := range listing {
		if base := path.Base(file.Path); file.Kind == remote.File && strings.HasPrefix(base, prefix) {
			if set, kind := formats.SetLedBy(base); kind != nil && set == name {
				leaders = append(leaders, file)
			}
		}
	}
	return leaders
}

// statLeaders returns those of the paths that exist as files. It also tries the usual
// names of leaders, so that a set is found even where listing is forbidden.
func (c *Catalog) statLeaders(ctx context.Context, dir string, usualNames, paths []string) (files []remote.Info, err error) {
	for _, usual := range usualNames {
		if usual = path.Join(dir, usual); !slices.Contains(paths, usual) {
			paths = append(slices.Clip(paths), usual)
		}
	}
	for _, candidate := range paths {
		if file, err := c.StatFile(ctx, candidate); err == nil {
			files = append(files, file)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return files, nil
}
