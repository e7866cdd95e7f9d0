package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"

	"ndfs/remote"
)

const manifestEnding = ".index.json"

var firstSplit = regexp.MustCompile(`(?is)^(.+)-00001-of-(\d{5})(\.gguf)$`)

// SetName returns the name of the shard set that a file of this name may lead.
func SetName(name string) (string, bool) {
	if cut := len(name) - len(manifestEnding); cut > 0 && strings.EqualFold(name[cut:], manifestEnding) {
		return name[:cut], true
	}
	if isGGUF(name) {
		if parts := firstSplit.FindStringSubmatch(name); parts != nil {
			return parts[1], true
		}
	}
	return "", false
}

func isGGUF(name string) bool {
	const ending = ".gguf"
	return len(name) > len(ending) && strings.EqualFold(name[len(name)-len(ending):], ending)
}

// splitPaths returns all the parts of a split GGUF model, given the first.
func splitPaths(first string) []string {
	parts := firstSplit.FindStringSubmatch(first)
	count, _ := strconv.Atoi(parts[2]) // five digits
	paths := make([]string, max(count, 1))
	for i := range paths {
		paths[i] = fmt.Sprintf("%s-%05d-of-%s%s", parts[1], i+1, parts[2], parts[3])
	}
	return paths
}

// Leaders returns the files in dir whose SetName is name, in order.
func (c *Catalog) Leaders(ctx context.Context, dir, name string) ([]remote.Info, error) {
	paths, err := c.pathsStartingWith(ctx, dir, name)
	if errors.Is(err, fs.ErrPermission) {
		// A directory that cannot be listed can still be asked for the usual name.
		paths = []string{path.Join(dir, name+manifestEnding)}
	} else if err != nil {
		return nil, err
	}
	var leaders []remote.Info
	for _, candidate := range paths {
		if set, ok := SetName(path.Base(candidate)); !ok || set != name {
			continue
		}
		if file, err := c.StatFile(ctx, candidate); err == nil {
			leaders = append(leaders, file)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return leaders, nil
}

func (c *Catalog) pathsStartingWith(ctx context.Context, dir, prefix string) (paths []string, err error) {
	prefix = path.Join(dir, prefix)
	if c.Local() {
		// Names alone are far cheaper than a listing, and every miss comes here.
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			if name := path.Join(dir, entry.Name()); strings.HasPrefix(name, prefix) {
				paths = append(paths, name)
			}
		}
		return paths, err
	}
	infos, err := c.List(ctx, dir)
	for _, info := range infos {
		if strings.HasPrefix(info.Path, prefix) {
			paths = append(paths, info.Path)
		}
	}
	return paths, err
}
