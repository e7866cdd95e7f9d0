// Package torch locates the tensors in a file that PyTorch wrote: the zip layout of
// version 1.6 and later, the legacy layout and the tar layout before it, a
// TorchScript archive, or a plain pickle.
//
// Only the pickle, the zip directory and TorchScript's class declarations are read.
// The pickle is interpreted as data. Keys, positions and attributes give the tensors
// their names, a module gives those of its state_dict(), and plain values become
// metadata. Nothing is imported or run.
package torch

import (
	"fmt"
	"io"

	"ndfs/format"
	"ndfs/format/internal/cursor"
	"ndfs/format/internal/ziparchive"
)

const formatName = "torch"

// ErrNoPickle is returned by Parse for a zip or tar file that is not a checkpoint.
var ErrNoPickle = fmt.Errorf("an archive without data.pkl: %w", format.ErrUnsupported)

// Match reports whether a file that starts with head may be a checkpoint. It is
// true for every zip file. Parse also takes tar files and plain pickles, whose start
// does not show whether they are checkpoints.
func Match(head []byte) bool { return ziparchive.Match(head) || matchLegacy(head) }

// Parse indexes a checkpoint.
func Parse(file io.ReaderAt, size int64) (*format.Container, error) {
	in := cursor.New(file, size)
	head := in.Bytes(min(size, tarBlockBytes), "a signature")
	switch {
	case in.Err() != nil:
		return nil, in.Err()
	case ziparchive.Match(head):
		return parseZip(file, size)
	case matchLegacy(head):
		return parseLegacy(file, size)
	case matchPickle(head):
		return parsePickle(file, size)
	case matchTar(head):
		return parseTar(file, size)
	}
	return nil, fmt.Errorf("expected a PyTorch checkpoint, found % x: %w", head[:min(len(head), legacyHeadBytes)], format.ErrCorrupt)
}
