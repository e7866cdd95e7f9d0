package spool

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"syscall"
	"time"

	"ndfs/internal/catalog"
	"ndfs/internal/linkpath"
	"ndfs/remote"
)

// Entry is a name that the spool shows in place of whatever the store has there.
type Entry struct {
	remote.Info
	// File is nil for a folder.
	File *File
	// Serial is a random number that stays with a File, from 2 to the largest int64.
	Serial uint64
	// Dirty is true if the store lacks the file's present bytes.
	Dirty bool
}

// Lookup reports false if the store alone decides what a path names.
func (s *Spool) Lookup(name string) (Entry, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.files[name]; f != nil && !f.state.withheld {
		return f.entry(f.state), true
	}
	made, ok := s.folders[name]
	return Entry{Info: remote.Info{Path: name, Kind: remote.Dir, ModTime: made}}, ok
}

// List returns the entries in a folder, in no order.
func (s *Spool) List(dir string) []Entry {
	return s.entries(func(name string) bool { return path.Dir(name) == dir && name != dir })
}

func (s *Spool) entries(wanted func(name string) bool) (entries []Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, f := range s.files {
		if wanted(name) && !f.state.withheld {
			entries = append(entries, f.entry(f.state))
		}
	}
	for name, made := range s.folders {
		if wanted(name) {
			entries = append(entries, Entry{Info: remote.Info{Path: name, Kind: remote.Dir, ModTime: made}})
		}
	}
	return entries
}

func (s *Spool) stat(name string) (Entry, error) {
	if entry, ok := s.Lookup(name); ok {
		return entry, nil
	}
	info, err := s.catalog.Stat(s.ctx, name)
	return Entry{Info: info}, err
}

// filesWithin returns the files at or under a path, withheld ones too.
func (s *Spool) filesWithin(name string) (files []*File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for at, f := range s.files {
		if linkpath.Within(at, name) {
			files = append(files, f)
		}
	}
	return files
}

// Create opens a new, empty file for writing, and the caller calls CloseWriter. It does not
// ask the store. If that name is being written, it joins that file, or fails with EEXIST if
// exclusive is set.
func (s *Spool) Create(ctx context.Context, name string, mode fs.FileMode, exclusive bool) (*File, error) {
	return s.open(ctx, name, exclusive, func() (*File, error) {
		f, err := s.newFile(remote.Info{Path: name, ModTime: time.Now(), Mode: mode})
		if err == nil {
			f.state.dirty, f.isNew, f.exclusive = true, true, exclusive
		}
		return f, err
	})
}

// Edit opens an existing file for writing, and the caller calls CloseWriter. Its bytes are
// fetched only if a change needs them. They must be the store's present ones, or what
// others have added would be lost. Only a caller that is emptying the file needs no answer.
func (s *Spool) Edit(ctx context.Context, name string, emptying bool) (*File, error) {
	stat := s.catalog.CurrentFile
	if emptying {
		stat = s.catalog.StatFile
	} else if f := s.joinWithheld(ctx, name); f != nil {
		return f, nil
	}
	return s.open(ctx, name, false, func() (*File, error) {
		f, err := s.newFile(remote.Info{Path: name})
		if err != nil {
			return nil, err
		}
		f.inStore = true
		if _, err = catalog.RetryIfReplaced(func() (remote.Info, error) {
			version, err := stat(ctx, name)
			if err == nil {
				err = f.setBase(version)
			}
			return version, err
		}); err != nil {
			f.free()
		}
		return f, err
	})
}

// joinWithheld opens a withheld file that others still have open, as the ranks of a job have
// their log. It returns nil if there is none.
func (s *Spool) joinWithheld(ctx context.Context, name string) *File {
	s.mu.Lock()
	f := s.files[name]
	isWithheld := f != nil && f.state.withheld && f.state.failed == nil
	s.mu.Unlock()
	if !isWithheld {
		return nil
	}
	f.awaitLastClose()
	if f.snapshot().Path != name || f.OpenWriter(ctx) != nil {
		return nil
	}
	f.update(func(st *state) { st.withheld = false })
	return f
}

var errSuperseded = errors.New("its save was left unfinished, and another has begun")

func (s *Spool) open(ctx context.Context, name string, exclusive bool, begin func() (*File, error)) (*File, error) {
	unlock, err := s.lock(ctx, name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if shown, _ := s.Lookup(name); shown.File != nil && exclusive {
		return nil, s.pathError("create", name, syscall.EEXIST)
	} else if f := shown.File; f != nil {
		f.update(func(*state) { f.writers++ })
		return f, nil
	}
	f, err := begin()
	if err != nil {
		return nil, err
	}
	for _, withheld := range s.filesWithin(name) {
		withheld.update(func(st *state) { st.failed = errSuperseded })
		withheld.detach()
	}
	f.update(func(*state) { s.files[name] = f })
	return f, nil
}

// Mkdir makes a folder in one that exists.
func (s *Spool) Mkdir(ctx context.Context, name string, mode fs.FileMode) error {
	return s.change(ctx, func() error {
		if s.flat {
			s.holdFolder(name)
			return nil
		}
		err := s.store.Mkdir(s.ctx, name)
		if s.catalog.Edited(name); err != nil {
			return err
		}
		// A needless chmod would clear a set-group-ID bit that the folder has inherited.
		if made, err := s.catalog.Stat(s.ctx, name); err != nil || made.Mode == mode {
			return err
		}
		return s.SetAttrs(s.ctx, name, remote.Attrs{Mode: &mode})
	}, name)
}

// SetAttrs changes the attributes that the store keeps for a path.
func (s *Spool) SetAttrs(ctx context.Context, name string, attrs remote.Attrs) error {
	// The last close of an empty file may be on its way, and the folder may now be closed to it.
	for _, entry := range s.List(name) {
		if entry.Dirty && entry.Size == 0 {
			entry.File.awaitLastClose()
		}
	}
	// A file's time may be part of its version. It is still the same file to those who have it open.
	var known publication
	if _, ok := s.publications.Get(name); ok && attrs.ModTime != nil && !s.flat {
		if version, err := s.catalog.StatFile(ctx, name); err == nil {
			known = s.publicationOf(version)
		}
	}
	err := s.store.SetAttrs(ctx, name, attrs)
	if s.catalog.Invalidate(); err == nil && known.serial != 0 {
		s.notePublished(name, known)
	}
	return err
}

// Remove deletes a file or an empty folder. Those who have the file open can go on with it.
func (s *Spool) Remove(ctx context.Context, name string) error {
	return s.change(ctx, func() error {
		if len(s.List(name)) > 0 {
			return s.pathError("remove", name, syscall.ENOTEMPTY)
		}
		shown, isShown := s.Lookup(name)
		files := s.prepareToMove(name)
		if shown.File == nil || shown.File.inStore {
			err := s.store.Remove(s.ctx, name)
			if errors.Is(err, syscall.ENOTEMPTY) && s.removeTemporaries(name) {
				err = s.store.Remove(s.ctx, name)
			}
			if s.catalog.Edited(name); err != nil && (!isShown || !errors.Is(err, fs.ErrNotExist)) {
				return err
			}
		}
		for _, f := range files {
			f.detach()
		}
		s.moveFolders(name, "")
		return nil
	}, name)
}

// prepareToMove is called before the store loses a path. It returns the files at or under it.
func (s *Spool) prepareToMove(name string) []*File {
	s.holdFolder(path.Dir(name))
	files := s.filesWithin(name)
	for _, f := range files {
		f.stopUploadAndWait()
		_ = f.copyBase(s.ctx) // the next read or write tries again, and reports it
	}
	return files
}

func (s *Spool) pathError(op, name string, err error) error {
	return &fs.PathError{Op: op, Path: s.store.URL(name), Err: err}
}
