package recordio

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ndfs/format"
	"ndfs/format/internal/bounds"
)

// ReadIndex indexes a file from the text of its .idx. Each line has a key and an
// offset, and the lines may be in any order. A byte-order mark, blank lines and
// any line ending are allowed. From the file itself it reads only the header of
// the last record, to detect truncation.
func ReadIndex(idx io.Reader, file io.ReaderAt, size int64) (*Index, error) {
	x := &Index{size: size, keyEnds: []int{}}
	lines := bufio.NewScanner(transform.NewReader(idx, unicode.BOMOverride(encoding.Nop.NewDecoder())))
	lines.Buffer(make([]byte, format.MaxNameBytes), 0)
	lines.Split(splitLines)
	for number := 1; lines.Scan(); number++ {
		// A failed read can leave half a line. The read's error is then reported,
		// below.
		if err := x.addLine(bytes.TrimSpace(lines.Bytes())); err != nil && lines.Err() == nil {
			return nil, fmt.Errorf("line %d of the .idx: %w", number, err)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("a line of the .idx has more than the %d bytes allowed: %w", format.MaxNameBytes, format.ErrLimit)
	case err != nil:
		return nil, err
	case x.Len() == 0:
		return nil, bounds.Corruptf("the .idx is empty; without it, records are listed by position")
	}
	if err := x.checkLastRecord(file); err != nil {
		return nil, err
	}
	x.hashKeys()
	return x, nil
}

// splitLines is bufio.ScanLines that also ends a line at a lone carriage return.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if at := bytes.IndexAny(data, "\r\n"); at >= 0 && at+1 < len(data) && data[at] == '\r' && data[at+1] != '\n' {
		return at + 1, data[:at], nil
	}
	return bufio.ScanLines(data, atEOF)
}

func (x *Index) addLine(line []byte) error {
	if len(line) == 0 {
		return nil
	}
	key, digits, tabbed := bytes.Cut(line, []byte("\t"))
	if !tabbed {
		key, digits, _ = bytes.Cut(line, []byte(" "))
	}
	off, err := strconv.ParseUint(string(bytes.TrimSpace(digits)), 10, 62)
	if err != nil {
		return bounds.Corruptf("expected a key, a tab and an offset, found %.60q", line)
	}
	if off%alignment != 0 {
		return bounds.Corruptf("offset %d is not a multiple of %d", off, alignment)
	}
	x.keys = appendDoubling(x.keys, bytes.TrimSpace(key)...)
	x.keyEnds = appendDoubling(x.keyEnds, len(x.keys))
	return x.addOffset(int64(off))
}

func (x *Index) checkLastRecord(file io.ReaderAt) error {
	furthest := slices.Max(x.offsets)
	if furthest <= x.size-headerBytes {
		if _, err := x.Record(file, slices.Index(x.offsets, furthest)); err != nil {
			return fmt.Errorf("by the .idx, %w", err)
		}
		return nil
	}
	// The file is truncated. Name the last record that starts at or before its end.
	cut := slices.Index(x.offsets, slices.Min(x.offsets))
	for i, off := range x.offsets {
		if off <= x.size && off > x.offsets[cut] {
			cut = i
		}
	}
	return bounds.Corruptf("the file is cut short in record %s, or the .idx is another file's: at least %d bytes are missing",
		x.Key(cut), furthest+headerBytes-x.size)
}
