package hf

import (
	"context"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"

	"ndfs/remote"
	"ndfs/remote/retry"
)

// entry is a file or a directory of the pinned commit. It is also part of a note.
type entry struct {
	Path    string `json:"path"`
	IsDir   bool   `json:"dir,omitempty"`
	Size    int64  `json:"size,omitempty"`
	Version string `json:"version,omitempty"`
	// InLFS is set for a file that the Hub keeps outside git.
	InLFS bool `json:"lfs,omitempty"`
}

// info gives each entry the commit's time, since the Hub's own times cost far more requests.
func (e entry) info(pinned *commit) remote.Info {
	if e.IsDir {
		return remote.Info{Path: e.Path, Kind: remote.Dir, ModTime: pinned.LastModified}
	}
	return remote.Info{Path: e.Path, Size: e.Size, Version: e.Version, ModTime: pinned.LastModified}
}

func search(entries []entry, name string) (entry, bool) {
	i, found := slices.BinarySearchFunc(entries, name, func(e entry, name string) int { return strings.Compare(e.Path, name) })
	if !found {
		return entry{}, false
	}
	return entries[i], true
}

// find walks down from the root, so a name that does not exist costs no request of its own.
func (s *store) find(ctx context.Context, name string) (entry, error) {
	if name == "/" {
		_, err := s.pin(ctx)
		return entry{Path: name, IsDir: true}, err
	}
	parent, err := s.find(ctx, path.Dir(name))
	if err != nil {
		return entry{}, err
	} else if !parent.IsDir {
		return entry{}, fs.ErrNotExist
	}
	entries, err := s.entriesOf(ctx, parent.Path)
	if found, ok := search(entries, name); ok || err != nil {
		return found, err
	}
	return entry{}, fs.ErrNotExist
}

func (s *store) list(ctx context.Context, dir string) ([]entry, error) {
	if found, err := s.find(ctx, dir); err != nil {
		return nil, err
	} else if !found.IsDir {
		return nil, syscall.ENOTDIR
	}
	return s.entriesOf(ctx, dir)
}

// entriesOf lists a directory that exists. Callers who want the same one share its pages.
func (s *store) entriesOf(ctx context.Context, dir string) ([]entry, error) {
	if entries, ok := s.known(dir); ok {
		return entries, nil
	}
	var saved map[string][]entry
	if s.load(s.key("tree", s.Commit(), dir), &saved) {
		s.keepDirs(saved)
	}
	for {
		if entries, ok := s.known(dir); ok {
			return entries, nil
		}
		l := s.listingOf(dir)
		if err := retry.Step(ctx, func(ctx context.Context) error {
			return l.turn.Do(ctx, func() error { return l.advance(ctx) })
		}); err != nil {
			return nil, err
		}
	}
}

func (s *store) known(dir string) ([]entry, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entries, ok := s.dirs[dir]
	return entries, ok
}

func (s *store) listingOf(dir string) *listing {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listings[dir] == nil {
		s.listings[dir] = &listing{store: s, dir: dir, recursive: dir == "/"}
	}
	return s.listings[dir]
}

func (s *store) keepDirs(dirs map[string][]entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.dirs, dirs)
}
