package objects

import (
	"path"

	"ndfs/remote"
)

// maxEdits bounds the paths whose last change is remembered.
const maxEdits = 1000

// Writable is a store that can be changed.
type Writable interface {
	remote.Store
	remote.Editor
}

// Writable returns the store itself, with its retries. Call Edited after each change,
// even one that failed, since it may have taken effect.
func (s *Store) Writable() (Writable, bool) {
	store, ok := s.store.(Writable)
	return store, ok
}

// Edited is Invalidate after this process has changed a path, or all that lies under it.
// It also closes the path's old versions that nobody is using.
func (s *Store) Edited(name string) {
	s.edits.Put(name, s.epoch.Add(1), 1)
	s.sources.discardIdle(name + "\x00") // how each of its keys starts
}

func (s *Store) editedSince(name string, epoch int64) bool {
	for ; name != "/"; name = path.Dir(name) {
		if edited, _ := s.edits.Get(name); edited > epoch {
			return true
		}
	}
	return false
}
