package s3

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"ndfs/remote"
)

// parallelCopies is how many requests of renames run at once.
const parallelCopies = 32

func (s *store) Rename(ctx context.Context, from, to string) error {
	return s.pathError("rename", from, s.rename(ctx, from, to))
}

func (s *store) rename(ctx context.Context, from, to string) error {
	var old remote.Info
	var oldErr error
	var looking sync.WaitGroup
	looking.Go(func() { old, oldErr = s.stat(ctx, to) })
	source, err := s.stat(ctx, from)
	looking.Wait()
	switch {
	case err != nil:
		return withErrno(err)
	case from == to:
		return nil
	case from == "/" || to == "/":
		return syscall.EBUSY
	case source.Kind == remote.File && strings.HasPrefix(to, from+"/"):
		return syscall.ENOTDIR
	case strings.HasPrefix(to, from+"/"):
		return syscall.EINVAL
	case oldErr != nil && !mayBeAbsent(oldErr):
		return oldErr
	case oldErr != nil:
	case old.Kind == remote.Dir && source.Kind == remote.File:
		return syscall.EISDIR
	case old.Kind == remote.File && source.Kind == remote.Dir:
		return syscall.ENOTDIR
	}
	if source.Kind == remote.Dir {
		return s.renameFolder(ctx, from, to, !errors.Is(oldErr, fs.ErrNotExist))
	}
	if err := s.copy(ctx, source, to); err != nil {
		return err
	}
	return s.deleteVersion(ctx, from, source.Version, false)
}

// renameFolder moves every key beneath from, also markers and keys that are no path.
func (s *store) renameFolder(ctx context.Context, from, to string, mayExist bool) error {
	if mayExist {
		if err := s.checkEmpty(ctx, to); err != nil {
			return err
		}
	}
	objects, err := s.objectsUnder(ctx, from)
	if err != nil {
		return err
	}
	target := func(object remote.Info) string { return to + strings.TrimPrefix(object.Path, from) }
	for _, object := range objects {
		if !strings.HasPrefix(object.Path, from+"/") {
			return errors.New("the store listed a key outside the folder")
		} else if len(keyOf(target(object))) > maxKeyBytes {
			return syscall.ENAMETOOLONG
		}
	}
	copied := make([]bool, len(objects))
	err = sideBySide(ctx, len(objects), func(i int) error {
		err := s.copy(ctx, objects[i], target(objects[i]))
		copied[i] = err == nil
		return err
	})
	if err == nil {
		return sideBySide(ctx, len(objects), func(i int) error { return s.deleteVersion(ctx, objects[i].Path, objects[i].Version, false) })
	}
	// Half a folder could be taken for a whole one, and would block the next try.
	// But if another client is making the same rename, the copies may be all that is left.
	if ctx := context.WithoutCancel(ctx); !errors.Is(err, remote.ErrUnavailable) && s.stillHolds(ctx, from, objects) {
		err = errors.Join(err, sideBySide(ctx, len(objects), func(i int) error {
			if !copied[i] || (mayExist && objects[i].Path == from+"/") {
				return nil
			}
			return s.deleteVersion(ctx, target(objects[i]), "", false)
		}))
	}
	return err
}

func (s *store) objectsUnder(ctx context.Context, dir string) (objects []remote.Info, err error) {
	err = s.eachPage(ctx, keyOf(dir)+"/", nil, pageSize, func(entries []remote.Info) error {
		objects = append(objects, entries...)
		return nil
	})
	return objects, err
}

// stillHolds reports whether a folder is known to have the keys of all these objects.
func (s *store) stillHolds(ctx context.Context, dir string, objects []remote.Info) bool {
	current, err := s.objectsUnder(ctx, dir)
	present := make(map[string]bool, len(current))
	for _, object := range current {
		present[object.Path] = true
	}
	return err == nil && !slices.ContainsFunc(objects, func(object remote.Info) bool { return !present[object.Path] })
}

// sideBySide calls do for 0 to n-1. After a failure it starts no more calls, but lets
// the running ones finish, so that it is known what they did.
func sideBySide(ctx context.Context, n int, do func(int) error) error {
	calls, failed := errgroup.WithContext(ctx)
	calls.SetLimit(parallelCopies)
	for i := 0; i < n && failed.Err() == nil; i++ {
		calls.Go(func() error { return do(i) })
	}
	if err := calls.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
