//go:build cgo

package helper

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"ndfs/accel/internal/cuda"
)

var errDiffers = errors.New("the copy on the device differs from its source")

// transfer is device memory that is being filled or compared.
type transfer struct {
	device *device
	memory *cuda.Memory
	size   int64
}

// chunk is a list of ranges that are close enough together to share one buffer.
type chunk struct {
	ranges []Range
	files  []*os.File
}

// bounds checks the ranges against device memory of the given size, and returns
// the part of it that they span.
func (c chunk) bounds(size int64) (start, n int64, err error) {
	if len(c.ranges) == 0 {
		return 0, 0, errors.New("a chunk has no ranges")
	}
	start = c.ranges[0].At
	end := max(start, 0)
	for _, r := range c.ranges {
		if r.At < end || r.Length <= 0 || r.Length > min(size, start+ChunkBytes)-r.At {
			return 0, 0, fmt.Errorf("%d bytes at %d are out of order, or outside their chunk or the copy's %d bytes", r.Length, r.At, size)
		}
		end = r.At + r.Length
	}
	return start, end - start, nil
}

// read fills p with the bytes for device offset start and after, with zeros in the
// gaps. It reads the files instead of mapping them, so that a truncated file gives
// an error and not SIGBUS.
func (c chunk) read(p []byte, start int64) error {
	var end int64
	for _, r := range c.ranges {
		at := r.At - start
		clear(p[end:at])
		end = at + r.Length
		if _, err := c.files[r.File].ReadAt(p[at:end], r.Offset); errors.Is(err, io.EOF) {
			return errors.New("the source was truncated while it was read")
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (t transfer) write(c chunk) error {
	start, n, err := c.bounds(t.size)
	if err != nil {
		return err
	}
	return t.device.withBuffer(func(buffer *cuda.Buffer) error {
		if err := c.read(buffer.Bytes, start); err != nil {
			return err
		}
		return t.memory.Write(buffer, n, start)
	})
}

func (t transfer) compare(c chunk) error {
	start, n, err := c.bounds(t.size)
	if err != nil {
		return err
	}
	return t.device.withBuffer(func(buffer *cuda.Buffer) error {
		want := make([]byte, n)
		if err := errors.Join(c.read(want, start), t.memory.Read(buffer, n, start)); err != nil {
			return err
		}
		if bytes.Equal(want, buffer.Bytes[:n]) {
			return nil
		}
		first := 0
		for want[first] == buffer.Bytes[first] {
			first++
		}
		return fmt.Errorf("%w, at byte %d", errDiffers, start+int64(first))
	})
}
