package catalog

import (
	"context"
	"fmt"
	"io"

	"ndfs/format"
	"ndfs/format/recordio"
	"ndfs/internal/errkind"
	"ndfs/internal/formats"
	"ndfs/remote"
)

var errHoldsNothing = fmt.Errorf("it is a zip that holds no tensor: %w", format.ErrCorrupt)

// holdsNothing is true of the valid zip that torch.save or numpy.savez leaves if it fails early.
func holdsNothing(c *format.Container) bool { return c.Format == "npz" && len(c.Tensors) == 0 }

// CheckWhole returns a format error unless some bytes would be a container with something
// in it, if the store had them under a name. Files that they refer to are not checked.
func (c *Catalog) CheckWhole(name string, file io.ReaderAt, size int64) error {
	head := make([]byte, min(size, formats.HeadBytes))
	if n, err := file.ReadAt(head, 0); n < len(head) {
		return err
	}
	if formats.HoldsRecords(head, size) {
		_, err := recordio.Scan(file, size)
		return err
	}
	container, err := formats.Open(c.URL(name), file, size, c.opts.Detect)
	if err == nil && holdsNothing(container) {
		return errHoldsNothing
	}
	return err
}

// IsWhole reports whether a file of the store is meant to be a container, and is one with
// something in it.
func (c *Catalog) IsWhole(ctx context.Context, file remote.Info) (bool, error) {
	if !formats.HasContainerEnding(file.Path) && !formats.HasFileEnding(file.Path) {
		if meant, err := c.IsContainer(ctx, file); !meant {
			return false, err
		}
	}
	ix, err := c.indexOf(ctx, file)
	if errkind.IsFormatError(err) {
		return false, nil
	}
	return err == nil && (ix.HoldsRecords || !holdsNothing(ix.Container)), err
}
