package resolve

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"slices"

	"ndfs/internal/config"
	"ndfs/internal/linkpath"
	"ndfs/internal/spool"
	"ndfs/internal/stores"
)

// FindKept returns the kept files whose destinations are at or under some PATHs, or all
// of them if there is no PATH. spoolDir may be empty.
func FindKept(names []string, spoolDir, cacheDir string) (found []spool.Kept, err error) {
	if len(names) == 0 {
		return listKept(spoolDir, cacheDir)
	}
	for _, name := range names {
		at, mountsDir, failure := behindMount(name)
		if failure != nil {
			return nil, failure
		}
		all, failure := listKept(cmp.Or(spoolDir, mountsDir), cacheDir)
		err = errors.Join(err, failure)
		for _, kept := range all {
			store, _ := stores.Parse(kept.Store)
			isListed := slices.ContainsFunc(found, func(other spool.Kept) bool { return other.File == kept.File })
			if store.Scheme == at.Scheme && store.Host == at.Host && linkpath.Within(string(kept.Path), at.Path) && !isListed {
				found = append(found, kept)
			}
		}
	}
	return found, err
}

func listKept(spoolDir, cacheDir string) ([]spool.Kept, error) {
	dir, err := spool.DirFor(spoolDir, cacheDir)
	if err != nil {
		return nil, err
	}
	return spool.ListKept(dir)
}

// behindMount returns the place in a store that a PATH stands for. If it lies in a writable
// mount, it also returns that mount's spool directory.
func behindMount(name string) (at stores.Location, spoolDir string, err error) {
	if at, err = stores.Parse(name); err != nil {
		return at, "", err
	}
	inside, err := findInMount(at)
	if inside == nil {
		if at.Local() {
			at.Path = linkpath.Follow(at.Path, func(string) bool { return false })
		}
		return at, "", err
	}
	text, err := MountStatus(inside.Dir)
	var status struct{ Spool *spool.Status }
	if err = cmp.Or(err, json.Unmarshal(text, &status)); err != nil {
		return at, "", err
	}
	if status.Spool == nil {
		return at, "", fmt.Errorf("%s is not a writable mount: name the store's own URL", inside.Dir)
	}
	at, err = stores.Parse(status.Spool.Root)
	at.Path = path.Join(at.Path, inside.rest)
	return at, status.Spool.Dir, err
}

// Push publishes a kept file. Its store is reached as its mount reached it, unless opts says otherwise.
func Push(ctx context.Context, opts config.Options, kept spool.Kept, force bool) (err error) {
	given := opts.S3
	opts.S3 = kept.S3
	opts.S3.Endpoint, opts.S3.Region, opts.S3.Profile = cmp.Or(given.Endpoint, kept.S3.Endpoint), cmp.Or(given.Region, kept.S3.Region), cmp.Or(given.Profile, kept.S3.Profile)
	opts.S3.PathStyle, opts.S3.NoSignRequest = given.PathStyle || kept.S3.PathStyle, given.NoSignRequest
	at, err := stores.Parse(kept.Store)
	if err != nil {
		return err
	}
	r, err := New(stores.Options{Options: opts})
	if err != nil {
		return err
	}
	defer r.Close()
	c, err := r.Catalog(ctx, at)
	if err != nil {
		return err
	}
	s, err := spool.Open(ctx, c, spool.Options{Dir: kept.SpoolDir(), Root: "/", Timeout: opts.Timeout, S3: opts.S3, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	return errors.Join(s.Push(ctx, kept, force), s.Close())
}
