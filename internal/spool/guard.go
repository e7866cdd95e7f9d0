package spool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"ndfs/format"
	"ndfs/internal/catalog"
	"ndfs/internal/errkind"
	"ndfs/internal/formats"
)

// A writer that meets an exception closes its half-written file in the ordinary way. So
// only the bytes can show that a save is not whole.

// errRefused marks a file that was not allowed to replace a container.
var errRefused = errors.New("it does not replace the readable one")

// content is the bytes of a file that is to get a name.
type content struct {
	io.ReaderAt
	size int64
	// unwritten is true if some ranges were never written.
	unwritten bool
}

// content must be called under the path's lock, and after copyBase.
func (f *File) content() content {
	size := f.snapshot().Size
	return content{f.data, size, f.written.prefix() < size}
}

// check returns a format error if the bytes would not be a whole container under a name.
func (c content) check(index *catalog.Catalog, name string) error {
	if c.unwritten {
		return fmt.Errorf("some of its ranges were never written: %w", format.ErrCorrupt)
	}
	return index.CheckWhole(name, c, c.size)
}

// isUnfinished reports whether the bytes are meant to be a container, but are not yet.
func (c content) isUnfinished(index *catalog.Catalog, name string) bool {
	head := make([]byte, min(c.size, formats.HeadBytes))
	_, err := c.ReadAt(head, 0)
	meant := formats.HasContainerEnding(name) || formats.HasFileEnding(name) || err == nil && formats.IsContainer(head, c.size)
	return meant && errkind.IsFormatError(c.check(index, name))
}

// guard fails with errRefused if a name has a readable container, and next is none. It also
// returns the version that next would replace: empty if there is none, and nil if that is not known.
func (s *Spool) guard(ctx context.Context, name string, next content) (replaces *string, err error) {
	_, err = catalog.RetryIfReplaced(func() (struct{}, error) {
		old, err := s.catalog.StatFile(ctx, name)
		if err != nil {
			return struct{}{}, err
		}
		replaces = &old.Version
		damage := next.check(s.catalog, name)
		if !errkind.IsFormatError(damage) {
			return struct{}{}, damage
		}
		if whole, err := s.catalog.IsWhole(ctx, old); !whole {
			return struct{}{}, err
		}
		// The cause is only text, since its kind is not that of this failure.
		return struct{}{}, fmt.Errorf("%s: the new file is no readable container, so %w (remove that first if this is meant): %s", s.store.URL(name), errRefused, damage.Error())
	})
	if errors.Is(err, fs.ErrNotExist) {
		return new(""), nil
	}
	return replaces, err
}
