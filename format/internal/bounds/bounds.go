// Package bounds checks the ranges that a header declares against the file's size.
// It also builds the error messages that all formats share.
package bounds

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"ndfs/format"
)

// Range is where a header says that a tensor lies. Offset+Length must not overflow.
type Range struct {
	Name           string
	Offset, Length int64
}

// Corruptf returns an error that wraps format.ErrCorrupt.
func Corruptf(message string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(message, args...), format.ErrCorrupt)
}

// Limit returns an error that wraps format.ErrLimit if count exceeds limit. things
// names what was counted, such as "tensors".
func Limit(count, limit uint64, things string) error {
	if count > limit {
		return fmt.Errorf("%d %s, and at most %d are allowed: %w", count, things, limit, format.ErrLimit)
	}
	return nil
}

// CutInTensor returns the error for a file that is truncated within the named
// tensor.
func CutInTensor(name string, missing int64) error {
	return Corruptf("the file is cut short in tensor %q: %d bytes are missing", name, missing)
}

// CutInHeader returns the error for a file that is truncated within its header.
// The full length is then unknown, so missing is a lower bound.
func CutInHeader(missing int64) error {
	return Corruptf("the file is cut short in its header: at least %d bytes are missing", missing)
}

// Check sorts ranges, and verifies that they lie between start and size and do not
// overlap.
//
// padding is the longest gap that the format's writers leave between tensors. It
// only chooses the message for a range that ends past the file. After a longer gap
// the offset is reported as wrong, and otherwise the file as truncated.
func Check(ranges []Range, start, size, padding int64) error {
	slices.SortStableFunc(ranges, func(a, b Range) int { return cmp.Compare(a.Offset, b.Offset) })
	previous, end := "", start
	for i, r := range ranges {
		switch {
		case r.Length == 0:
			continue
		case r.Offset < end:
			return Corruptf("tensors %q and %q overlap: one ends at offset %d, the other starts at %d", previous, r.Name, end, r.Offset)
		case r.Offset+r.Length <= size:
			previous, end = r.Name, r.Offset+r.Length
		case r.Offset-end > padding:
			return Corruptf("tensor %q is out of range: it ends at offset %d, the file has %d bytes", r.Name, r.Offset+r.Length, size)
		default:
			return CutInTensor(r.Name, maxEnd(ranges[i:])-size)
		}
	}
	return nil
}

func maxEnd(ranges []Range) (end int64) {
	for _, r := range ranges {
		end = max(end, r.Offset+r.Length)
	}
	return end
}

// ReadAt fills p or fails. It ignores the io.EOF that an io.ReaderAt may return
// when p ends exactly at the end of the file.
func ReadAt(file io.ReaderAt, p []byte, off int64) error {
	if n, err := file.ReadAt(p, off); n < len(p) {
		return err
	}
	return nil
}

// WillNeed asks the file to prefetch a range, if it is a format.Prefetcher.
func WillNeed(file io.ReaderAt, off, n int64) {
	if prefetcher, ok := file.(format.Prefetcher); ok && n > 0 {
		prefetcher.WillNeed(off, n)
	}
}

// WillHold tells a reader that bounds the memory of its parses about n bytes that will be
// held without being read, such as inflated ones. It may wait for room.
func WillHold(file io.ReaderAt, n int64) error {
	if bounded, ok := file.(interface{ WillHold(n int64) error }); ok {
		return bounded.WillHold(n)
	}
	return nil
}
