package spool

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"ndfs/internal/readahead"
	"ndfs/remote"
)

// Push publishes a kept file of this spool's store, and removes it. Unless force is set, it
// replaces neither a newer file, nor a readable container by one that is not.
func (s *Spool) Push(ctx context.Context, kept Kept, force bool) error {
	name := string(kept.Path)
	unlock, err := s.lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	data, err := os.Open(kept.File)
	if err != nil {
		return err
	}
	defer data.Close()
	check := func() error {
		if now, err := os.Stat(kept.File); err != nil || now.Size() != kept.Size {
			return fmt.Errorf("%s: the kept file was changed or saved again during the push", kept.URL)
		}
		if force {
			return nil
		}
		s.catalog.Invalidate()
		return s.checkPush(ctx, kept, content{data, kept.Size, kept.Unwritten})
	}
	if err := check(); err != nil {
		return err
	}
	if err := s.makeFolders(ctx, path.Dir(name)); err != nil {
		return err
	}
	u := s.startUpload(name, data, kept.Size)
	defer context.AfterFunc(ctx, u.cancel)()
	// The upload may take minutes, in which a job may save again.
	if _, err := u.finish(kept.Size, kept.Attrs, check); err != nil {
		return err
	}
	return kept.Discard()
}

// makeFolders restores a folder that has been moved or removed since a file in it was kept.
func (s *Spool) makeFolders(ctx context.Context, name string) error {
	if s.flat || name == "/" {
		return nil
	}
	if _, err := s.store.Stat(ctx, name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return cmp.Or(s.makeFolders(ctx, path.Dir(name)), s.store.Mkdir(ctx, name))
}

func (s *Spool) checkPush(ctx context.Context, kept Kept, next content) error {
	name := string(kept.Path)
	old, err := s.catalog.StatFile(ctx, name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err == nil && kept.isOvertakenBy(old) {
		// The save that failed may have taken effect after all.
		if same, err := s.sameBytes(ctx, old, next); !same {
			return cmp.Or(err, fmt.Errorf("%s has changed since the mount last saw it: --force replaces it, and --discard drops the kept one", kept.URL))
		}
	}
	_, err = s.guard(ctx, name, next)
	return err
}

// isOvertakenBy needs the version, since a store's times are coarse and can be set. It needs
// the time too, since the version may be unknown, or a digest of bytes that were written again.
func (k Kept) isOvertakenBy(stored remote.Info) bool {
	return k.Replaces != nil && stored.Version != *k.Replaces || stored.ModTime.After(k.Time)
}

func (s *Spool) sameBytes(ctx context.Context, stored remote.Info, c content) (bool, error) {
	if stored.Size != c.size {
		return false, nil
	}
	object, err := s.catalog.Open(stored)
	if err != nil {
		return false, err
	}
	defer object.Close()
	theirs, ours := sha256.New(), sha256.New()
	if err = readahead.Copy(ctx, theirs, object.Extent); err == nil {
		_, err = io.Copy(ours, io.NewSectionReader(c, 0, c.size))
	}
	return err == nil && bytes.Equal(theirs.Sum(nil), ours.Sum(nil)), err
}
