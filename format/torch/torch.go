// Package torch locates the tensors in a file that torch.save wrote, in the zip
// layout of PyTorch 1.6 and later or in the legacy layout before it.
//
// Only the pickle and the zip directory are read. The pickle is interpreted as
// data: dictionaries, lists and tuples give the tensors their names, plain
// values become metadata, and an instance of any other class is skipped and
// named. Nothing is imported or run.
package torch

import (
	"fmt"
	"io"

	"ndfs/format"
	"ndfs/format/internal/cursor"
	"ndfs/format/internal/ziparchive"
)

const formatName = "torch"

// ErrNoPickle is returned by Parse for a zip file that is not a checkpoint.
var ErrNoPickle = fmt.Errorf("a zip archive without data.pkl: %w", format.ErrUnsupported)

// Match reports whether a file that starts with head may be a checkpoint. It is
// true for every zip file.
func Match(head []byte) bool { return ziparchive.Match(head) || matchLegacy(head) }

// Parse indexes a checkpoint.
func Parse(file io.ReaderAt, size int64) (*format.Container, error) {
	in := cursor.New(file, size)
	head := in.Bytes(min(size, legacyHeadBytes), "a signature")
	switch {
	case in.Err() != nil:
		return nil, in.Err()
	case ziparchive.Match(head):
		return parseZip(file, size)
	case matchLegacy(head):
		return parseLegacy(file, size)
	}
	return nil, fmt.Errorf("expected a PyTorch checkpoint, found % x: %w", head, format.ErrCorrupt)
}
