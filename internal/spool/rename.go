package spool

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"syscall"

	"ndfs/remote"
)

// Rename moves a file or a folder. A file that is still open is published first, since its
// writer may check nothing afterwards. If that fails, the file is kept for its new name.
func (s *Spool) Rename(ctx context.Context, from, to string) error {
	return s.change(ctx, func() error {
		source, err := s.stat(from)
		switch {
		case err != nil:
			return err
		case source.File != nil:
			return s.renameOpenFile(source.File, to)
		case source.Kind == remote.File:
			return s.renameFile(source.Info, to)
		case len(s.List(to)) > 0:
			return s.pathError("rename", to, syscall.ENOTEMPTY)
		}
		return s.move(from, to)
	}, from, to)
}

func (s *Spool) renameOpenFile(f *File, to string) error {
	if err := f.copyBase(s.ctx); err != nil {
		return err
	}
	now, content := f.snapshot(), f.content()
	replaces, err := s.guard(s.ctx, to, content)
	if err == nil && now.dirty {
		if _, err = s.guard(s.ctx, now.Path, content); err == nil {
			err = f.send()
		}
	}
	if err == nil {
		err = s.move(now.Path, to)
	}
	if err != nil {
		return f.keep(to, replaces, err)
	}
	s.dropKept(to, "")
	s.notePublished(to, publication{serial: now.serial, unwritten: content.unwritten})
	return nil
}

func (s *Spool) renameFile(source remote.Info, to string) error {
	object, err := s.catalog.Open(source)
	if err != nil {
		return err
	}
	known := s.publicationOf(source)
	_, err = s.guard(s.ctx, to, content{object.HeaderReader(s.ctx), source.Size, known.unwritten})
	if object.Close(); err == nil {
		err = s.move(source.Path, to)
	}
	if err == nil {
		s.dropKept(to, "")
		s.notePublished(to, known)
	}
	return err
}

// move renames a path in the store, and then all that the spool has at or under it.
func (s *Spool) move(from, to string) error {
	replaced, moved := s.prepareToMove(to), s.prepareToMove(from)
	if err := s.renameInStore(from, to); err != nil {
		return err
	}
	for _, f := range replaced {
		f.detach()
	}
	s.moveFolders(to, "")
	s.moveFolders(from, to)
	for _, f := range moved {
		f.update(func(st *state) {
			delete(s.files, st.Path)
			st.Path = path.Join(to, strings.TrimPrefix(st.Path, from))
			s.files[st.Path] = f
		})
	}
	return nil
}

func (s *Spool) renameInStore(from, to string) error {
	ctx, settle := s.recording(s.ctx)
	err := s.store.Rename(ctx, from, to)
	s.catalog.Edited(from)
	s.catalog.Edited(to)
	settle(err == nil)
	if held, ok := s.Lookup(from); !ok || held.File != nil || !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Only the spool has this folder, so the store has not looked at the new name.
	if _, err := s.catalog.Stat(s.ctx, to); err == nil {
		return s.pathError("rename", to, syscall.ENOTEMPTY)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
