// Package safetensors locates the tensors of a .safetensors file.
//
// Only the JSON header is read. As the reference library demands, the tensors
// must fill the rest of the file exactly; they need not be aligned.
package safetensors

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/cursor"
	"ndfs/internal/typecodes"
)

// lengthBytes is the size of the header's length, which starts the file.
const lengthBytes = 8

// Match reports whether a file that starts with head is a safetensors file. The
// format has no signature, but a JSON object follows a length of under 4 GiB.
func Match(head []byte) bool {
	return len(head) >= lengthBytes+2 && binary.LittleEndian.Uint64(head) <= math.MaxUint32 &&
		head[lengthBytes] == '{' && strings.IndexByte("\"} \t\r\n", head[lengthBytes+1]) >= 0
}

// Parse returns the tensors in the order of their data, and __metadata__ as the
// container's Metadata. A tensor of an unknown type is skipped.
func Parse(file io.ReaderAt, size int64) (*format.Container, error) {
	c := cursor.New(file, size)
	length := c.Uint64("the header's length")
	if c.Err() != nil {
		return nil, c.Err()
	}
	if err := bounds.Limit(length, format.MaxHeaderBytes, "bytes of header"); err != nil {
		return nil, err
	}
	start := lengthBytes + int64(length)
	if start > size {
		return nil, bounds.CutInHeader(start - size)
	}
	p := parser{start: start, container: &format.Container{Format: "safetensors", Named: true}}
	if err := readHeader(file, int64(length), p.container, p.add); err != nil {
		return nil, err
	}
	if err := checkFilled(p.ranges, start, size); err != nil {
		return nil, err
	}
	slices.SortStableFunc(p.container.Tensors, func(a, b format.Tensor) int { return cmp.Compare(a.Data.Offset, b.Data.Offset) })
	return p.container, nil
}

type parser struct {
	start     int64 // of the data
	container *format.Container
	ranges    []bounds.Range // of skipped tensors too
}

func (p *parser) add(name string, e *entry) error {
	if e.DType == "" || e.Shape == nil || len(e.Offsets) != 2 {
		return bounds.Corruptf("expected a dtype, a shape and two data_offsets")
	}
	begin, end := e.Offsets[0], e.Offsets[1]
	if begin < 0 || end < begin || end > math.MaxInt64-p.start {
		return bounds.Corruptf("data_offsets %v are out of range", e.Offsets)
	}
	span := format.Span{Offset: p.start + begin, Length: end - begin}
	p.ranges = append(p.ranges, bounds.Range{Name: name, Offset: span.Offset, Length: span.Length})
	dtype, reason := dtypeOrSkipReason(e)
	if reason != "" {
		p.container.Skipped = append(p.container.Skipped, format.Skipped{Name: name, Reason: reason})
		return nil
	}
	need, err := format.ByteSize(dtype, e.Shape)
	if err != nil {
		return err
	}
	if need != span.Length {
		return bounds.Corruptf("shape %v of %s needs %d bytes, data_offsets give %d", e.Shape, dtype, need, span.Length)
	}
	p.container.Tensors = append(p.container.Tensors, format.Tensor{Name: name, DType: dtype, Shape: e.Shape, Data: span})
	return nil
}

// dtypeOrSkipReason returns the entry's type, or the reason to skip the entry.
func dtypeOrSkipReason(e *entry) (format.DType, string) {
	dtype, known := format.DTypeNamed(typecodes.Safetensors.Name(e.DType))
	if !known {
		return dtype, fmt.Sprintf("unknown type %.40q", e.DType)
	}
	if block, _ := dtype.Block(); block > 1 && (len(e.Shape) == 0 || e.Shape[len(e.Shape)-1]%block != 0) {
		return dtype, fmt.Sprintf("rows of shape %v of %s do not end on a byte", e.Shape, dtype)
	}
	return dtype, ""
}

// checkFilled checks that the ranges cover the data section exactly, with no gaps
// and no extra bytes. That is the only way to detect a download that was resumed
// at the wrong offset.
func checkFilled(ranges []bounds.Range, start, size int64) error {
	if err := bounds.Check(ranges, start, size, 0); err != nil {
		return err
	}
	end := start
	for _, r := range ranges {
		if r.Offset > end {
			return bounds.Corruptf("tensor %q is out of range: it starts at offset %d, but the tensors before it end at %d", r.Name, r.Offset, end)
		}
		end = max(end, r.Offset+r.Length)
	}
	if end < size {
		return bounds.Corruptf("%d bytes follow the last tensor", size-end)
	}
	return nil
}
