// Package safetensors locates the tensors of a .safetensors file.
//
// Only the JSON header is read. As the reference library demands, the tensors must
// follow it without gaps; they need not be aligned. Unlike that library, Parse allows
// bytes after the last tensor, and reports them.
package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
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
	end, err := checkFilled(p.ranges, start, size)
	if err == nil && end < size {
		err = p.reportRest(file, end, size-end)
	}
	if err != nil {
		return nil, err
	}
	p.reportPieces()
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
	if block, size := dtype.Block(); block > 1 && size > 1 && (len(e.Shape) == 0 || e.Shape[len(e.Shape)-1]%block != 0) {
		return dtype, fmt.Sprintf("rows of shape %v of %s do not end on a byte", e.Shape, dtype)
	}
	return dtype, ""
}

// checkFilled checks that the ranges follow each other from start without gaps, and
// returns where they end.
func checkFilled(ranges []bounds.Range, start, size int64) (end int64, err error) {
	if err := bounds.Check(ranges, start, size, 0); err != nil {
		return 0, err
	}
	end = start
	for _, r := range ranges {
		if r.Offset > end {
			return 0, bounds.Corruptf("tensor %q is out of range: it starts at offset %d, but the tensors before it end at %d", r.Name, r.Offset, end)
		}
		end = max(end, r.Offset+r.Length)
	}
	return end, nil
}

// reportPieces warns of a file from torch.distributed.checkpoint. Its metadata says where
// each tensor starts within the whole one, but not how large that is.
func (p *parser) reportPieces() {
	const key = "DCP_SHARDING_INFO"
	if !bytes.Contains(p.container.Metadata, []byte(key)) {
		return // decoding a large header again would be slow
	}
	var metadata map[string]string
	if json.Unmarshal(p.container.Metadata, &metadata) == nil && metadata[key] != "" {
		p.container.Warnings = append(p.container.Warnings, format.Warning{
			Name:   key,
			Reason: "torch.distributed.checkpoint wrote this file, so a tensor may be only one rank's piece; if several ranks saved, consolidate their files first",
		})
	}
}

// reportRest tells of the n bytes after the last tensor. Some download sites append a
// note. But they are also the only sign of a download that was resumed at the wrong
// offset, since the format has no checksum.
func (p *parser) reportRest(file io.ReaderAt, off, n int64) error {
	const name = "(rest of the file)"
	head := make([]byte, min(n, lengthBytes+2))
	if err := bounds.ReadAt(file, head, off); err != nil {
		return err
	}
	c, found := p.container, fmt.Sprintf("%d bytes follow the last tensor", n)
	if Match(head) {
		c.Skipped = append(c.Skipped, format.Skipped{Name: name, Reason: found + ", and hold another safetensors file; cut the two apart"})
	} else {
		c.Warnings = append(c.Warnings, format.Warning{Name: name, Reason: found + "; unless they were added on purpose, the file is damaged"})
	}
	return nil
}
