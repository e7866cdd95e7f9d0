package spool

import (
	"maps"
	"path"
	"strings"
	"time"

	"ndfs/internal/linkpath"
)

// In a flat store a folder would vanish with its last file, in the middle of `rm -r`. So the
// spool holds a folder from its making, or from the first removal in it, until a file is
// published there.

// holdFolder keeps a folder in being, and so all above it.
func (s *Spool) holdFolder(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; s.flat && linkpath.Within(name, s.opts.Root) && name != "/"; name = path.Dir(name) {
		if _, held := s.folders[name]; !held {
			s.folders[name] = time.Now()
		}
	}
}

// releaseFolder leaves a folder that has a file, and those above it, to the store. Another
// host can then remove them.
func (s *Spool) releaseFolder(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; len(name) > len(s.opts.Root); name = path.Dir(name) {
		delete(s.folders, name)
	}
}

// moveFolders moves those at or under a path, or drops them if to is empty.
func (s *Spool) moveFolders(from, to string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, made := range maps.Clone(s.folders) {
		if linkpath.Within(name, from) {
			if delete(s.folders, name); to != "" {
				s.folders[to+strings.TrimPrefix(name, from)] = made
			}
		}
	}
}

// Adopt holds the folders of a spool that this one succeeds.
func (s *Spool) Adopt(folders []string) {
	for _, name := range folders {
		s.holdFolder(name)
	}
}
