package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"ndfs/internal/cache"
	"ndfs/internal/catalog"
	"ndfs/internal/formats"
	"ndfs/internal/location"
	"ndfs/internal/tree"
	"ndfs/remote"
)

// resolver finds what PATHs name, without a mount. The caller closes it.
type resolver struct {
	flags    *sourceFlags
	cache    *cache.Cache
	catalogs map[string]*catalog.Catalog
}

func (f *sourceFlags) newResolver() (*resolver, error) {
	if err := f.settle(); err != nil {
		return nil, err
	}
	return &resolver{f, cache.New(f.cacheDir, int64(f.cacheSize)), make(map[string]*catalog.Catalog)}, nil
}

// eachPath runs work on each PATH, going on after a failure.
func (f *sourceFlags) eachPath(paths []string, work func(r *resolver, path string) error) error {
	r, err := f.newResolver()
	if err != nil {
		return err
	}
	defer r.close()
	return forEach(paths, func(path string) error { return work(r, path) })
}

// close has no error worth telling: nothing was written that anyone relies on.
func (r *resolver) close() {
	for _, c := range r.catalogs {
		_ = c.Close()
	}
	_ = r.cache.Close()
}

func (r *resolver) catalogOf(ctx context.Context, at location.Location, parsing formats.Options) (*catalog.Catalog, error) {
	key := at.Scheme + "://" + at.Host + "/" + parsing.Format
	if c, ok := r.catalogs[key]; ok {
		return c, nil
	}
	store, err := at.Open(ctx, r.flags.store)
	if err != nil {
		return nil, err
	}
	// The other half of the time is the kernel's.
	opts := catalog.Options{MaxAge: r.flags.metadataTTL / 2, Timeout: r.flags.store.Timeout, Detect: parsing}
	r.catalogs[key] = catalog.New(store, r.cache, opts)
	return r.catalogs[key], nil
}

// target is what a PATH names. A file named outright is a *tree.Container.
type target struct {
	path string
	node tree.Node
	tree *tree.Tree
}

func parseLocation(source string) (location.Location, error) {
	at, err := location.Parse(source)
	if err != nil {
		return at, wrongCall{err}
	}
	return at, nil
}

func (r *resolver) resolve(ctx context.Context, name string) (target, error) {
	at, err := parseLocation(name)
	if err != nil {
		return target{}, err
	}
	parsing, names := r.flags.detect, r.flags.tree
	if inside, ok := findInMount(at); inside.dead != nil {
		return target{}, inside.dead
	} else if ok {
		at.Path, names.Containers = inside.uninterpreted(), slices.Concat(names.Containers, inside.status.Containers)
		parsing.Format = cmp.Or(parsing.Format, inside.status.Format)
	}
	c, err := r.catalogOf(ctx, at, parsing)
	if err != nil {
		return target{}, err
	}
	root, rest, err := deepest(ctx, c, at.Path)
	if err != nil {
		return target{}, err
	}
	t := tree.New(c, root, names)
	node, err := t.Resolve(ctx, rest)
	return target{name, node, t}, err
}

// deepest splits a path into the part that the store has and the part that the
// tree must make.
func deepest(ctx context.Context, c *catalog.Catalog, name string) (root remote.Info, rest string, err error) {
	var first error
	for at := name; ; at = path.Dir(at) {
		root, err = statSource(ctx, c, at)
		// Without the right to list, S3 refuses what it does not have.
		hidden := errors.Is(err, fs.ErrPermission) && !c.Local()
		if err == nil && root.Kind != remote.File && errors.Is(first, fs.ErrPermission) {
			return root, "", first
		}
		if first = cmp.Or(first, err); err == nil {
			return root, strings.TrimPrefix(name, at), nil
		} else if !hidden && !errors.Is(err, fs.ErrNotExist) {
			return root, "", err
		} else if at == "/" {
			return root, "", first
		}
	}
}

// statSource follows a link to a directory, as one does for a path that a user names.
func statSource(ctx context.Context, c *catalog.Catalog, name string) (remote.Info, error) {
	info, err := c.Stat(ctx, name)
	if err != nil || info.Kind != remote.Link {
		return info, err
	}
	if !c.Local() {
		return info, fmt.Errorf("%s is a link to %s: name that instead", c.URL(name), info.Target)
	}
	if name, err = filepath.EvalSymlinks(name); err != nil {
		return info, err
	}
	return c.Stat(ctx, name)
}

// selectTensors returns the target's tensors, which the caller closes.
func (t target) selectTensors(ctx context.Context) (*tree.Selection, error) {
	selection, err := t.tree.Select(ctx, t.node, nil)
	if errors.Is(err, tree.ErrNoTensors) {
		err = fmt.Errorf("%s: %w", t.path, err)
	}
	return selection, err
}

// walk visits the target, or for a directory of the source all that it holds. It
// does not enter containers, and goes on after a failure.
func (t target) walk(ctx context.Context, visit func(target) error) error {
	dir, isDir := t.node.(tree.Dir)
	if _, isContainer := t.node.(*tree.Container); isContainer || !isDir {
		return visit(t)
	}
	listing, err := dir.List(ctx)
	if err != nil {
		return err
	}
	return forEach(entriesOf(listing), func(entry tree.Entry) (err error) {
		if entry.Node == nil {
			if entry.Node, err = dir.Lookup(ctx, entry.Name); err != nil {
				return err
			}
		}
		return target{strings.TrimSuffix(t.path, "/") + "/" + entry.Name, entry.Node, t.tree}.walk(ctx, visit)
	})
}

func entriesOf(listing tree.Listing) []tree.Entry {
	entries := make([]tree.Entry, listing.Len)
	for i := range entries {
		entries[i] = listing.At(i)
	}
	return entries
}
