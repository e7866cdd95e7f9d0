// Package resolve turns a PATH, as a user writes it, into a node to browse.
//
// A PATH outside any mount is split into the part that its store has and the part
// that a tree makes. A PATH inside a mount of ndfs goes to that mount's daemon, so
// that it uses the daemon's credentials, indexes and cache.
package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"ndfs/internal/browse"
	"ndfs/internal/cache"
	"ndfs/internal/catalog"
	"ndfs/internal/errkind"
	"ndfs/internal/formats"
	"ndfs/internal/stores"
	"ndfs/internal/tree"
	"ndfs/remote"
)

// maxMountHops bounds how often links may lead from a mount to another place.
const maxMountHops = 8

// Resolver owns a cache, and a catalog for each store that it has met. It is safe
// for concurrent use.
type Resolver struct {
	opts  stores.Options
	cache *cache.Cache

	mu sync.Mutex
	// catalogs is nil after Close.
	catalogs map[catalogKey]*catalog.Catalog
}

type catalogKey struct{ scheme, host, query, format string }

// New checks the options. It touches neither a store nor the cache's directory.
func New(opts stores.Options) (_ *Resolver, err error) {
	if opts.Options, err = opts.Complete(); err != nil {
		return nil, err
	}
	return &Resolver{opts: opts, cache: cache.New(opts.CacheDir, opts.CacheSize), catalogs: make(map[catalogKey]*catalog.Catalog)}, nil
}

// Options returns the options, with their defaults filled in.
func (r *Resolver) Options() stores.Options { return r.opts }

// Cache returns the cache, which is valid until Close.
func (r *Resolver) Cache() *cache.Cache { return r.cache }

// Close ends all fetching. What was opened must be closed first.
func (r *Resolver) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var failures []error
	for _, c := range r.catalogs {
		failures = append(failures, c.Close())
	}
	r.catalogs = nil
	return errors.Join(append(failures, r.cache.Close())...)
}

// Catalog returns the catalog of a location's store, which is valid until Close.
func (r *Resolver) Catalog(ctx context.Context, at stores.Location) (*catalog.Catalog, error) {
	return r.catalogWith(ctx, at, r.opts.Format)
}

func (r *Resolver) catalogWith(ctx context.Context, at stores.Location, format string) (*catalog.Catalog, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.catalogs == nil {
		return nil, fs.ErrClosed
	}
	key := catalogKey{at.Scheme, at.Host, at.Query, format}
	if c, ok := r.catalogs[key]; ok {
		return c, nil
	}
	withNotes := r.opts
	withNotes.Notes = r.cache.Notes()
	store, err := at.Open(ctx, withNotes) // reads configuration, and sends nothing
	if err != nil {
		return nil, err
	}
	opts := catalog.Options{MaxAge: r.opts.LookupTTL(false), Timeout: r.opts.Timeout, Detect: formats.Options{Format: format}}
	r.catalogs[key] = catalog.New(store, r.cache, opts)
	return r.catalogs[key], nil
}

// CacheFor describes what a prefetch from a catalog fills.
func (r *Resolver) CacheFor(c *catalog.Catalog) browse.Cache {
	if c.Local() {
		return browse.Cache{}
	}
	return browse.Cache{Stats: func() (cache.Stats, error) {
		err := r.cache.Prepare()
		return r.cache.Stats(), err
	}}
}

// Use finds the node of a PATH, and returns what use makes of it.
//
// A daemon does not follow the links in its tree, since they may lead anywhere. So
// if it finds nothing, the kernel follows them, and use runs again at the new place.
func Use[T any](ctx context.Context, r *Resolver, name string, use func(browse.Node) (T, error)) (result T, err error) {
	at, err := stores.Parse(name)
	if err != nil {
		return result, err
	}
	name = stores.WithoutQuery(name) // it is only for messages from here on
	for hop := 0; ; hop++ {
		if ctx.Err() != nil {
			return result, context.Cause(ctx)
		}
		var node browse.Node
		inside, err := findInMount(at)
		if inside != nil {
			node, err = r.nodeInMount(ctx, inside, name)
		} else if err == nil {
			node, err = r.directNode(ctx, at, name, r.opts.Format, r.opts.Containers)
		}
		if err == nil {
			result, err = use(node)
		}
		if inside == nil || !errors.Is(err, fs.ErrNotExist) || hop == maxMountHops {
			return result, err
		}
		if at.Path = inside.followLinks(); at.Path == inside.fullPath() {
			return result, err
		}
	}
}

func (r *Resolver) directNode(ctx context.Context, at stores.Location, name, format string, containers []string) (browse.Direct, error) {
	c, err := r.catalogWith(ctx, at, format)
	if err != nil {
		return browse.Direct{}, err
	}
	root, rest, err := splitAtStore(ctx, c, at.Path)
	if err != nil {
		return browse.Direct{}, err
	}
	return browse.Direct{Tree: tree.New(c, root, tree.Options{Containers: containers}), Path: rest, Name: name, Cache: r.CacheFor(c)}, nil
}

// splitAtStore returns the longest start of a path that the store has, and the rest.
func splitAtStore(ctx context.Context, c *catalog.Catalog, name string) (root remote.Info, rest string, err error) {
	var first error
	for at := name; ; at = path.Dir(at) {
		root, err = Stat(ctx, c, at)
		first = cmp.Or(first, err)
		// To a user who may not list, S3 refuses a key that it does not have. So a
		// refusal is believed only if no file lies above that key.
		mayBeAbsent := errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) && !c.Local()
		switch {
		case err == nil && root.Kind != remote.File && errors.Is(first, fs.ErrPermission):
			return root, "", first
		case err == nil:
			return root, strings.TrimPrefix(name, at), nil
		case !mayBeAbsent && !c.Local() && path.Ext(at) == "" && errkind.Of(err).Sentinel == nil:
			// A web server may answer oddly for a folder, which is not what the user has asked for.
			return root, "", first
		case !mayBeAbsent:
			return root, "", err
		case at == "/":
			return root, "", first
		}
	}
}

// Stat describes a path that a user has named. Unlike the catalog's Stat, it follows
// a local link to a directory.
func Stat(ctx context.Context, c *catalog.Catalog, name string) (remote.Info, error) {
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

// Forget drops what the catalogs remember of a path, after this process has written it.
func (r *Resolver) Forget(at stores.Location) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, c := range r.catalogs {
		if key.scheme == at.Scheme && key.host == at.Host {
			c.Edited(at.Path)
		}
	}
}
