// Package mxnet locates the arrays of an MXNet NDArray list, or of a lone array.
//
// The format has no table of offsets and keeps its names at the end, so indexing
// walks every array's header. With a format.Prefetcher the walk guesses where
// later headers lie; a wrong guess costs a few bytes and cannot change the result.
package mxnet

import (
	"encoding/binary"
	"fmt"
	"io"
	"strconv"

	"ndfs/format"
	"ndfs/format/internal/cursor"
)

const (
	formatName = "mxnet"
	listMagic  = 0x112
	// minRecordBytes is the length of a legacy none array.
	minRecordBytes = 4
)

// Match reports whether a file starts like a list or a lone array. A lone
// legacy array has no signature, and only Parse can tell.
func Match(head []byte) bool {
	return isList(head) || len(head) >= 4 && versionOf(binary.LittleEndian.Uint32(head)) != legacy
}

func isList(head []byte) bool {
	return len(head) >= 8 && binary.LittleEndian.Uint64(head) == listMagic
}

// Parse indexes a list or a lone array.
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
	records, err := walk(c, newGuesser(file, size))
	if err != nil {
		return nil, err
	}
	named := readNames(c, records)
	if c.Err() != nil {
		return nil, c.Err()
	}
	return assemble(records, named), nil
}

func parseLone(c *cursor.Cursor) (*format.Container, error) {
	lone := readRecord(c)
	if c.Remaining() > 0 {
		c.Failf(format.ErrCorrupt, c.Pos(), "expected a lone array to end the file, found %d more bytes", c.Remaining())
	}
	if c.Err() != nil {
		return nil, c.Err()
	}
	lone.Name = format.LoneName
	return assemble([]format.Tensor{lone}, false), nil
}

func walk(c *cursor.Cursor, guess *guesser) ([]format.Tensor, error) {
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
	var records []format.Tensor
	for i := range int(count) {
		start := c.Pos()
		records = append(records, readRecord(c))
		if c.Err() != nil {
			return nil, fmt.Errorf("array %d of %d: %w", i, count, c.Err())
		}
		guess.observe(start, c.Pos(), int(count)-i)
	}
	return records, nil
}

// readNames names the records, and reports whether the file did.
func readNames(c *cursor.Cursor, records []format.Tensor) bool {
	at := c.Pos()
	count := c.Uint64("the number of names")
	if count == 0 {
		// Zeros parse as none arrays and then as no names.
		if len(records) > 0 && isNone(&records[len(records)-1]) && c.Remaining() > 0 {
			c.Failf(format.ErrCorrupt, at, "expected arrays and their names, found zeros: the file is not completely written")
		}
		for i := range records {
			records[i].Name = strconv.Itoa(i)
		}
		return false
	}
	if count != uint64(len(records)) {
		c.Failf(format.ErrCorrupt, at, "expected 0 or %d names, found a count of %d", len(records), count)
	}
	for i := 0; i < len(records) && c.Err() == nil; i++ {
		at = c.Pos()
		length := c.Uint64("a name's length")
		if length > format.MaxNameBytes {
			c.Failf(format.ErrLimit, at, "expected a name of at most %d bytes, found a length of %d", format.MaxNameBytes, length)
		}
		records[i].Name = string(c.Bytes(int64(length), "a name"))
	}
	return true
}

func assemble(records []format.Tensor, named bool) *format.Container {
	container := &format.Container{Format: formatName, Named: named, Tensors: records[:0]}
	for _, record := range records {
		if isNone(&record) {
			container.Skipped = append(container.Skipped, format.Skipped{Name: record.Name, Reason: "a none array has no values"})
		} else {
			container.Tensors = append(container.Tensors, record)
		}
	}
	return container
}
