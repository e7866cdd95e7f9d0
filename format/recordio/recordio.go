// Package recordio locates the records of a RecordIO (.rec) file, in which MXNet
// keeps data sets such as ImageNet.
//
// An Index takes about 30 bytes for each record. Building it from an .idx file
// does not read the records; each one is checked when it is located.
package recordio

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"ndfs/format"
	"ndfs/format/internal/bounds"
)

// A record is one or more parts, each a header and content padded to 4 bytes.
const (
	magic       = "\x0a\x23\xd7\xce"
	headerBytes = 8
	lengthBits  = 29
	alignment   = 4
)

// The flags of a part.
const (
	whole = iota
	first
	middle
	last
)

// Match reports whether a file that starts with head is a RecordIO file.
func Match(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }

// Record lists the ranges of the file that together hold one record's payload.
type Record []format.Span

// Size returns the length of the payload.
func (r Record) Size() (size int64) {
	for _, span := range r {
		size += span.Length
	}
	return size
}

// Slice returns n bytes from off, which must lie within the payload.
func (r Record) Slice(off, n int64) (slice Record) {
	for _, span := range r {
		if taken := min(n, span.Length-off); taken > 0 {
			slice = append(slice, format.Span{Offset: span.Offset + off, Length: taken})
			n -= taken
		}
		off = max(0, off-span.Length)
	}
	return slice
}

// Read returns the payload.
func (r Record) Read(file io.ReaderAt) ([]byte, error) {
	payload := make([]byte, r.Size())
	rest := payload
	for _, span := range r {
		if err := bounds.ReadAt(file, rest[:span.Length], span.Offset); err != nil {
			return nil, err
		}
		rest = rest[span.Length:]
	}
	return payload, nil
}

// locate appends the ranges of the record at off to record, and returns where the
// next record starts. The file's last record may lack its padding.
func locate(record Record, file io.ReaderAt, size, off int64) (_ Record, next int64, _ error) {
	for started := false; ; started = true {
		flag, length, err := readPart(file, size, off)
		if err != nil {
			return nil, 0, err
		}
		ends := flag == whole || flag == last
		if continues := flag == middle || flag == last; continues != started || flag > last || !ends && length%alignment != 0 {
			return nil, 0, bounds.Corruptf("offset %d: a part with flag %d and %d bytes cannot stand here", off, flag, length)
		}
		span := format.Span{Offset: off + headerBytes, Length: length}
		off = span.Offset + (length+alignment-1)/alignment*alignment
		if ends {
			return append(record, span), off, nil
		}
		// The writer splits a payload wherever it contains the magic, and drops those
		// four bytes. The next part's header follows directly and starts with the same
		// bytes, so a longer span restores them.
		span.Length += int64(len(magic))
		record = append(record, span)
	}
}

func readPart(file io.ReaderAt, size, off int64) (flag uint32, length int64, err error) {
	if off > size-headerBytes {
		return 0, 0, errCut(off + headerBytes - size)
	}
	var header [headerBytes]byte
	if err := bounds.ReadAt(file, header[:], off); err != nil {
		return 0, 0, err
	}
	if !Match(header[:]) {
		return 0, 0, bounds.Corruptf("offset %d: expected a record's signature % x, found % x", off, magic, header[:len(magic)])
	}
	word := binary.LittleEndian.Uint32(header[len(magic):])
	flag, length = word>>lengthBits, int64(word&(1<<lengthBits-1))
	if end := off + headerBytes + length; end > size {
		return 0, 0, errCut(end - size)
	}
	return flag, length, nil
}

func errCut(missing int64) error {
	return bounds.Corruptf("the file is cut short: at least %d bytes are missing", missing)
}

func inRecord(key string, err error) error { return fmt.Errorf("record %s: %w", key, err) }
