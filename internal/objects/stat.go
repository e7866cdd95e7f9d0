package objects

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"ndfs/remote"
)

// Stat returns what a path names. The answer is at most MaxAge old, except during
// an outage, when it is the last one known.
func (s *Store) Stat(ctx context.Context, name string) (remote.Info, error) {
	if s.Local() {
		return s.store.Stat(ctx, name)
	}
	return s.stats.get(ctx, name, s.knownStat(name))
}

// ExpectStat asks the store in the background, if a Stat would soon have to wait for that.
func (s *Store) ExpectStat(name string) {
	if !s.Local() && s.opts.MaxAge > 0 && s.stats.due(s.knownStat(name)) {
		s.stats.refresh(name)
	}
}

func (s *Store) knownStat(name string) answer[remote.Info] {
	known := s.stats.known(name)
	// A newer listing of the directory answers for each of its entries.
	if listed := s.listings.known(path.Dir(name)); name != "/" && listed.err == nil && listed.asked.After(known.asked) {
		known = answer[remote.Info]{asked: listed.asked, epoch: listed.epoch}
		var found bool
		if known.value, found = Find(listed.value, name); !found {
			known.err = &fs.PathError{Op: "stat", Path: s.URL(name), Err: fs.ErrNotExist}
		}
	}
	if known.epoch < s.epoch.Load() && s.editedSince(name, known.epoch) {
		known = answer[remote.Info]{} // it is known to be wrong, so not even an outage may show it
	}
	return known
}

// StatFile is Stat for a path that must name a file.
func (s *Store) StatFile(ctx context.Context, name string) (remote.Info, error) {
	file, err := s.Stat(ctx, name)
	if err == nil && file.Kind != remote.File {
		err = fmt.Errorf("%s is not a file: %w", s.URL(name), fs.ErrNotExist)
	}
	return file, err
}

// List is Stat for the entries of a directory. The caller must not change them.
func (s *Store) List(ctx context.Context, dir string) ([]remote.Info, error) {
	if s.Local() {
		return withDescriptor(s.sources, func() ([]remote.Info, error) { return s.store.List(ctx, dir) })
	}
	return s.listings.get(ctx, dir, s.listings.known(dir))
}

// Find returns the entry of a listing that has the given path.
func Find(listing []remote.Info, name string) (remote.Info, bool) {
	i, found := slices.BinarySearchFunc(listing, name, func(e remote.Info, name string) int { return strings.Compare(e.Path, name) })
	if !found {
		return remote.Info{}, false
	}
	return listing[i], true
}

// Invalidate makes the next Stat or List of any path ask the store. Answers are kept
// so briefly that it is not worth tracking which of them a change affects.
func (s *Store) Invalidate() { s.epoch.Add(1) }

// Key names one version of a file within its store. More text may be appended,
// to name something that is derived from that version.
func Key(file remote.Info) string { return file.Path + "\x00" + file.Version + "\x00" }
