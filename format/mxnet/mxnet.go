// Package mxnet locates the arrays in an MXNet file, which holds an NDArray list
// or a single array.
//
// The format has no table of offsets and keeps its names at the end, so the parser
// must read every array's header. With a format.Prefetcher it guesses where later
// headers are, and prefetches them. A wrong guess wastes a small read and cannot
// change the result.
package mxnet

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strconv"

	"ndfs/format"
	"ndfs/format/internal/cursor"
	"ndfs/format/internal/guess"
)

const (
	formatName = "mxnet"
	listMagic  = 0x112
	// minRecordBytes is the length of a legacy none array.
	minRecordBytes = 4
)

// Match reports whether a file that starts with head is a list or a single array.
// A single array in the legacy format has no signature, so Match misses it, but
// Parse accepts it.
func Match(head []byte) bool {
	return isList(head) || len(head) >= 4 && versionOf(binary.LittleEndian.Uint32(head)) != legacy
}

func isList(head []byte) bool {
	return len(head) >= 8 && binary.LittleEndian.Uint64(head) == listMagic
}

// Parse indexes a list or a single array.
func Parse(file io.ReaderAt, size int64) (*format.Container, error) {
	c := cursor.New(file, size)
	head := c.Bytes(min(size, 8), "the signature")
	if c.Err() != nil {
		return nil, c.Err()
	}
	if !isList(head) {
		return parseLone(cursor.New(file, size))
	}
	c.Skip(8, "the reserved field")
	found, err := walk(c, guess.New(file, size, 0))
	if err != nil {
		return nil, err
	}
	named, nameAt := readNames(c, len(found.isNone))
	if c.Err() != nil {
		return nil, c.Err()
	}
	return found.assemble(named, nameAt), nil
}

func parseLone(c *cursor.Cursor) (*format.Container, error) {
	var lone records
	lone.add(readRecord(c))
	if c.Remaining() > 0 {
		c.Failf(format.ErrCorrupt, c.Pos(), "expected a lone array to end the file, found %d more bytes", c.Remaining())
	}
	if c.Err() != nil {
		return nil, c.Err()
	}
	return lone.assemble(false, func(int) string { return format.LoneName }), nil
}

// records collects the arrays of a list. It keeps only a flag for a none array
// (MXNet's placeholder with no values), because a run of zero bytes parses as
// millions of those.
type records struct {
	tensors []format.Tensor
	isNone  []bool
}

func (r *records) add(record format.Tensor) {
	none := record.DType == format.Invalid
	if r.isNone = append(r.isNone, none); !none {
		r.tensors = append(r.tensors, record)
	}
}

const (
	// headerBytes is how much the cursor reads at the start of a record.
	headerBytes = 512
	// trustedCount is how many tensors get their room before they are read. An open file
	// keeps its index, and so all the room that append would leave over.
	trustedCount = 4096
)

func walk(c *cursor.Cursor, guesser *guess.Guesser) (*records, error) {
	at := c.Pos()
	count := c.Uint64("the number of arrays")
	switch {
	case count > format.MaxTensors:
		c.Failf(format.ErrLimit, at, "expected at most %d tensors, found a count of %d", format.MaxTensors, count)
	case int64(count) > c.Remaining()/minRecordBytes:
		c.Failf(format.ErrCorrupt, at, "expected at least %d bytes for %d arrays, found %d: the file is cut short",
			count*minRecordBytes, count, c.Remaining())
	}
	if c.Err() != nil {
		return nil, c.Err()
	}
	found := &records{tensors: slices.Grow([]format.Tensor(nil), int(min(count, trustedCount)))}
	for i := range int(count) {
		start := c.Pos()
		found.add(readRecord(c))
		if c.Err() != nil {
			return nil, fmt.Errorf("array %d of %d: %w", i, count, c.Err())
		}
		// The names count as one more header.
		guesser.Observe(guess.Record{Start: start, End: c.Pos(), Header: headerBytes}, int(count)-i)
	}
	return found, nil
}

// readNames reports whether the file names its arrays, and returns a function that
// gives the name for a position.
func readNames(c *cursor.Cursor, arrays int) (named bool, nameAt func(position int) string) {
	start := c.Pos()
	count := c.Uint64("the number of names")
	if count == 0 {
		rejectZeroFill(c, start)
		return false, strconv.Itoa
	}
	if count != uint64(arrays) {
		c.Failf(format.ErrCorrupt, start, "expected 0 or %d names, found a count of %d", arrays, count)
	}
	var names []string
	for len(names) < arrays && c.Err() == nil {
		at := c.Pos()
		switch length := c.Uint64("a name's length"); {
		case length > format.MaxNameBytes:
			c.Failf(format.ErrLimit, at, "expected a name of at most %d bytes, found a length of %d", format.MaxNameBytes, length)
		case at-start > format.MaxHeaderBytes:
			c.Failf(format.ErrLimit, start, "expected at most %d bytes of names, found more", format.MaxHeaderBytes)
		default:
			if names = append(names, string(c.Bytes(int64(length), "a name"))); length == 0 && len(names) == arrays {
				rejectZeroFill(c, at)
			}
		}
	}
	return true, func(position int) string { return names[position] }
}

// rejectZeroFill is called when the last field of a list is zero, and fails if
// more zeros follow. A downloader that allocates the whole file first leaves zeros
// where it has not yet written. Such a file can look valid, though its values are
// missing.
func rejectZeroFill(c *cursor.Cursor, at int64) {
	rest := c.Bytes(min(c.Remaining(), 8), "what follows the list")
	if len(rest) > 0 && bytes.Count(rest, []byte{0}) == len(rest) {
		c.Failf(format.ErrCorrupt, at, "expected arrays and their names, found zeros: the file is not completely written")
	}
}

func (r *records) assemble(named bool, nameAt func(position int) string) *format.Container {
	container := &format.Container{Format: formatName, Named: named, Tensors: r.tensors}
	container.Skipped = slices.Grow(container.Skipped, len(r.isNone)-len(r.tensors))
	for position, none := range r.isNone {
		if none {
			container.Skipped = append(container.Skipped, format.Skipped{Name: nameAt(position), Reason: "a none array has no values", NoTensor: true})
		} else {
			container.Tensors[position-len(container.Skipped)].Name = nameAt(position)
		}
	}
	return container
}
