package hf

import (
	"context"
	"io/fs"
	"maps"
	"path"
	"syscall"

	"ndfs/remote/retry"
)

// find walks down from the root, so a name that does not exist costs no request of its own.
func (s *store) find(ctx context.Context, name string) (entry, error) {
	if name == "/" {
		return entry{Path: name, IsDir: true}, s.pin(ctx)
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
		s.listings[dir] = &listing{store: s, dir: dir}
	}
	return s.listings[dir]
}

// saveDirs keeps listings that have just come. They are that of top, and any beneath it.
func (s *store) saveDirs(commit, top string, dirs map[string][]entry) {
	s.save(s.key("tree", commit, top), dirs)
	s.keepDirs(dirs)
}

func (s *store) keepDirs(dirs map[string][]entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.dirs, dirs)
}
