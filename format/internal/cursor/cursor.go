// Package cursor reads the fields of a binary header in order.
//
// A Cursor keeps its first error, and later reads return zeros. So a parser need
// only check Err once for each record, and before it acts on a value. Errors give
// the offset, what was expected and what was found.
package cursor

import (
	"encoding/binary"
	"fmt"
	"io"

	"ndfs/format"
)

// Reads start small, because the bytes after a header may be tensor data that
// the parser skips. They grow while it reads sequentially, to save round trips.
const (
	firstRead = 512
	growth    = 8
	maxRead   = 4 << 20
	// maxSequentialSkip is the longest skip past the buffer that still counts as
	// sequential reading. Skipping through a list of strings is an example.
	maxSequentialSkip = 64
)

// Cursor is a position in a file, with a read buffer. It is not safe for
// concurrent use.
type Cursor struct {
	// Order is little-endian unless changed.
	Order binary.ByteOrder
	// MaxRead bounds how far reads grow. It may be lowered.
	MaxRead int64

	file      io.ReaderAt
	size, pos int64
	window    []byte
	windowAt  int64
	err       error
}

// New returns a cursor at the start of a file of the given size.
func New(file io.ReaderAt, size int64) *Cursor {
	return &Cursor{Order: binary.LittleEndian, MaxRead: maxRead, file: file, size: size}
}

// Pos returns the offset of the next byte.
func (c *Cursor) Pos() int64 { return c.pos }

// Remaining returns how many bytes follow.
func (c *Cursor) Remaining() int64 { return c.size - c.pos }

// Err returns the first failure.
func (c *Cursor) Err() error { return c.err }

// Failf records an error at an offset, unless the cursor has one already. kind is
// one of package format's errors.
func (c *Cursor) Failf(kind error, at int64, message string, args ...any) {
	c.Fail(at, fmt.Errorf("%s: %w", fmt.Sprintf(message, args...), kind))
}

// Fail is Failf for an error that already wraps one of package format's errors.
func (c *Cursor) Fail(at int64, err error) {
	if c.err == nil {
		c.err = fmt.Errorf("offset %d: %w", at, err)
	}
}

// Skip passes over n bytes without reading them, and reports whether they exist.
func (c *Cursor) Skip(n int64, what string) bool {
	switch {
	case n < 0:
		c.Failf(format.ErrCorrupt, c.pos, "expected %s, found a length of %d", what, n)
	case n > c.Remaining():
		c.Failf(format.ErrCorrupt, c.pos, "expected %d bytes of %s, found %d: the file is cut short, at least %d bytes are missing",
			n, what, c.Remaining(), n-c.Remaining())
	}
	if c.err != nil {
		return false
	}
	c.pos += n
	return true
}

// Bytes returns the next n bytes, or nil on failure. They are part of the cursor's
// buffer, and are valid until the next read. Bytes may allocate n bytes, so the
// caller must limit an n that comes from the file.
func (c *Cursor) Bytes(n int64, what string) []byte {
	at := c.pos
	if !c.Skip(n, what) {
		return nil
	}
	if at+n > c.windowAt+int64(len(c.window)) && !c.fill(at, n) {
		return nil
	}
	return c.window[at-c.windowAt:][:n]
}

// fill replaces the buffer with at least n bytes from offset at.
func (c *Cursor) fill(at, n int64) bool {
	length := int64(firstRead)
	if buffered := int64(len(c.window)); at <= c.windowAt+buffered+maxSequentialSkip {
		length = max(length, min(buffered*growth, c.MaxRead))
	}
	length = min(max(length, n), c.size-at)
	if int64(cap(c.window)) < length {
		c.window = make([]byte, length)
	}
	c.window, c.windowAt = c.window[:length], at
	if got, err := c.file.ReadAt(c.window, at); got < len(c.window) {
		c.err = err
		return false
	}
	return true
}

// Uint8 reads one byte.
func (c *Cursor) Uint8(what string) uint8 { return c.fixed(1, what)[0] }

// Uint16 reads two bytes.
func (c *Cursor) Uint16(what string) uint16 { return c.Order.Uint16(c.fixed(2, what)) }

// Uint32 reads four bytes.
func (c *Cursor) Uint32(what string) uint32 { return c.Order.Uint32(c.fixed(4, what)) }

// Uint64 reads eight bytes.
func (c *Cursor) Uint64(what string) uint64 { return c.Order.Uint64(c.fixed(8, what)) }

var zeros [8]byte

func (c *Cursor) fixed(n int64, what string) []byte {
	if field := c.Bytes(n, what); field != nil {
		return field
	}
	return zeros[:n]
}
