package torch

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/cursor"
	"ndfs/format/internal/pickle"
)

// matchPickle is true for a pickle of protocol 2 or later.
func matchPickle(head []byte) bool {
	return len(head) > 2 && head[0] == 0x80 && 2 <= head[1] && head[1] <= 5
}

// parsePickle indexes what pickle.dump wrote, if that holds tensors or arrays.
func parsePickle(file io.ReaderAt, size int64) (*format.Container, error) {
	in := cursor.New(file, size)
	c, root, err := readContents(in, pickle.Loader{Check: refuseJoblib}, &source{ReaderAt: file}, nil)
	if err != nil {
		return nil, err
	}
	// The arrays within these mean nothing without the library.
	if class := classOf(callOf(root)); strings.HasPrefix(class, "sklearn.") || strings.HasPrefix(class, "pandas.") {
		return nil, fmt.Errorf("a Python pickle of a %s, not a checkpoint; load it with that library and save its arrays with numpy.savez: %w",
			class, format.ErrUnsupported)
	}
	if len(c.listed) == 0 && !slices.ContainsFunc(c.skipped, func(s format.Skipped) bool { return !s.NoTensor }) {
		if in.Remaining() > 0 {
			return nil, fmt.Errorf("a Python pickle that holds no tensors, and then %d more bytes: %w", in.Remaining(), format.ErrUnsupported)
		}
		return nil, fmt.Errorf("a Python pickle that holds no tensors: %w", format.ErrUnsupported)
	}
	if err := c.noteRest(file, in.Pos(), size); err != nil {
		return nil, err
	}
	return c.container(), nil
}

// refuseJoblib ends a pickle of joblib's before its first array. The elements follow
// each array as raw bytes, which would otherwise be taken for opcodes.
func refuseJoblib(class pickle.Global) error {
	if strings.HasSuffix(class.Module, "joblib.numpy_pickle") {
		return fmt.Errorf("a joblib file; load it with joblib.load and save its arrays with numpy.savez: %w", format.ErrUnsupported)
	}
	return nil
}
