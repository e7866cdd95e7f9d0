package formats

import (
	"fmt"

	"ndfs/format"
	"ndfs/format/idx"
	"ndfs/format/onnx"
)

// HeadBytes is how much of a file's start decides its format.
const HeadBytes = 512

// ErrRecords is for callers that want tensors from a file that HoldsRecords.
var ErrRecords = fmt.Errorf("a RecordIO file holds records, not tensors: %w", format.ErrUnsupported)

// confidence is how well the start of a file fits a format.
type confidence int

const (
	no confidence = iota
	// possible is a signature that files of other kinds can have too.
	possible
	certain
)

// identify returns the first row that the file fits.
func identify(head []byte, size int64) (row, confidence) {
	for _, r := range table {
		if r.probe != nil {
			if fit := r.probe(head, size); fit != no {
				return r, fit
			}
		}
	}
	return row{}, no
}

// IsContainer reports whether a file that starts with head is meant to be a
// container. It is for names such as *.bin, so a weak signature is not enough.
func IsContainer(head []byte, size int64) bool {
	if _, fit := identify(head, size); fit != no {
		return fit == certain
	}
	_, err := parseLoneLegacy(paddedHead(head), size)
	return err == nil
}

// HoldsRecords reports whether a file holds records, which Parse does not index.
func HoldsRecords(head []byte, size int64) bool {
	r, _ := identify(head, size)
	return r.records
}

// signature makes the probe of a format whose signature is proof enough.
func signature(match func(head []byte) bool) func([]byte, int64) confidence {
	return func(head []byte, _ int64) confidence {
		if match(head) {
			return certain
		}
		return no
	}
}

func probeIDX(head []byte, size int64) confidence {
	switch {
	case !idx.Match(head):
		return no
	case !idx.Fits(head, size):
		return possible
	}
	return certain
}

func probeONNX(head []byte, _ int64) confidence {
	if onnx.Match(head) {
		return possible
	}
	return no
}

// paddedHead stands in for a file of which only the header matters.
type paddedHead []byte

func (h paddedHead) ReadAt(p []byte, off int64) (int, error) {
	clear(p)
	copy(p, h[min(off, int64(len(h))):])
	return len(p), nil
}
