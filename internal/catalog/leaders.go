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

// Leaders returns the files in dir that may lead a set of the given name, in order.
// Any name that does not exist may be a set's, so a miss must stay cheap however
// large the directory is.
func (c *Catalog) Leaders(ctx context.Context, dir, name string) ([]remote.Info, error) {
	if !c.ListsPrefixes() {
		paths, err := c.scannedLeaders(ctx, dir, name)
		if err != nil {
			return nil, err
		}
		return c.existing(ctx, dir, name, paths)
	}
	listed, complete, err := c.ListPrefix(ctx, dir, name)
	if complete || err != nil {
		return leadersAmong(listed, name), err
	}
	// Too many names start like this one, so ask for longer starts.
	narrower, err := inParallel(formats.LeaderStarts(name), func(start string) ([]remote.Info, error) {
		listed, _, err := c.ListPrefix(ctx, dir, start)
		return leadersAmong(listed, name), err
	})
	if leaders := slices.Concat(narrower...); len(leaders) > 0 || err != nil {
		slices.SortFunc(leaders, func(a, b remote.Info) int { return strings.Compare(a.Path, b.Path) })
		return leaders, err
	}
	return c.existing(ctx, dir, name, nil)
}

func leadersAmong(listing []remote.Info, name string) (leaders []remote.Info) {
	for _, file := range listing {
		if base := path.Base(file.Path); file.Kind == remote.File && strings.HasPrefix(base, name) {
			if set, kind := formats.SetLedBy(base); kind != nil && set == name {
				leaders = append(leaders, file)
			}
		}
	}
	return leaders
}

// existing returns those of the paths that are files. It tries the usual leaders'
// names too, which works where listing is forbidden.
func (c *Catalog) existing(ctx context.Context, dir, name string, paths []string) (files []remote.Info, err error) {
	for _, usual := range formats.UsualLeaders(name) {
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
