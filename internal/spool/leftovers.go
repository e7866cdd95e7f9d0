package spool

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"ndfs/remote"
)

// temporaryNames are those that a store gives its unfinished files, if it must name them.
var temporaryNames = regexp.MustCompile(`/\.ndfs-[A-Z2-7]{26}\.tmp$`)

// IsTemporary reports whether a file is some process's unfinished upload, which users
// should not be shown.
func IsTemporary(file remote.Info) bool { return temporaryNames.MatchString(file.Path) }

// removeTemporaries empties a folder that users see as empty, and reports whether it has.
func (s *Spool) removeTemporaries(dir string) bool {
	files, err := s.store.List(s.ctx, dir)
	if err != nil || slices.ContainsFunc(files, func(file remote.Info) bool { return !IsTemporary(file) }) {
		return false
	}
	for _, file := range files {
		_ = s.store.Remove(s.ctx, file.Path) // the removal of the folder then fails
	}
	return true
}

// leftoverRecord is the content of a file that ends in leftoverEnding.
type leftoverRecord struct {
	remote.Leftover
	Store    string `json:"store"`
	Endpoint string `json:"endpoint,omitempty"`
}

func (s *Spool) recordOf(leftover remote.Leftover) leftoverRecord {
	return leftoverRecord{leftover, s.store.URL("/"), s.opts.S3.Endpoint}
}

// recording returns a context for one write or rename, which records on disk what it would
// leave in the store if this process died. Call settle at its end, with whether
// it is certain that nothing is left.
func (s *Spool) recording(ctx context.Context) (_ context.Context, settle func(clean bool)) {
	var mu sync.Mutex
	var records []string
	record := func(leftover remote.Leftover) error {
		name := s.work.newName() + leftoverEnding
		mu.Lock()
		records = append(records, name)
		mu.Unlock()
		text, _ := json.Marshal(s.recordOf(leftover)) // strings always encode
		return os.WriteFile(name, text, 0o600)
	}
	return remote.WithLeftovers(ctx, record), func(clean bool) {
		if !clean {
			s.addOrphans(records...)
			return
		}
		for _, name := range records {
			_ = os.Remove(name) // a record of nothing is harmless
		}
	}
}

func (s *Spool) addOrphans(records ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.orphans = append(s.orphans, records...)
}

// discardOrphans is called when the store has just answered, under a path's lock.
func (s *Spool) discardOrphans() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range s.orphans {
		s.background.Go(func() {
			if err := s.discard(name); errors.Is(err, remote.ErrUnavailable) {
				s.addOrphans(name)
			}
		})
	}
	s.orphans = nil
}

// cleanUp discards what dead processes have left in this store, and closes their directories.
func (s *Spool) cleanUp(abandoned []*workDir) {
	for _, dir := range abandoned {
		var failures []error
		for _, name := range namesIn(dir.Name()) {
			if strings.HasSuffix(name, leftoverEnding) {
				failures = append(failures, s.discard(name))
			}
		}
		if err := errors.Join(append(failures, dir.close())...); err != nil && s.ctx.Err() == nil {
			s.opts.Log.Warn("an unfinished upload is left for the next mount to remove", "error", err)
		}
	}
}

func (s *Spool) discard(name string) error {
	var record leftoverRecord
	// If the record was cut short, its upload never got any bytes.
	if readJSON(name, &record) == nil {
		if record != s.recordOf(record.Leftover) {
			return nil // it is for a mount of another store
		}
		defer s.catalog.Invalidate()
		if err := s.store.Discard(s.ctx, record.Leftover); err != nil {
			return err
		}
	}
	return os.Remove(name)
}
