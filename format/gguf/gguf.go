// Package gguf locates the tensors of a GGUF file of version 2 or 3, in either
// byte order.
//
// Only the header is read. Shapes are given slowest axis first, the reverse of
// the file's order, and quantized tensors are their blocks as stored. A part of
// a split model is an ordinary file, with its split.* keys in the metadata.
package gguf

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/bits"
	"slices"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/cursor"
)

const (
	magic            = "GGUF"
	alignmentKey     = "general.alignment"
	defaultAlignment = 32

	// The smallest possible sizes of a key with its value, and of a tensor's
	// description.
	minPairBytes = 13
	minInfoBytes = 24
)

// Match reports whether a file that starts with head is a GGUF file.
func Match(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }

// Parse returns the tensors and the metadata. A tensor of an unknown type is
// skipped. A long array in the metadata, such as a vocabulary, is summarised as
// {"length": N, "first": [...]}, and floats that JSON lacks become strings.
func Parse(file io.ReaderAt, size int64) (*format.Container, error) {
	prefetcher := &headerPrefetcher{file: file, size: size}
	p := parser{Cursor: cursor.New(prefetcher, size), prefetcher: prefetcher, alignment: defaultAlignment}
	p.MaxRead = stepBytes
	p.container = &format.Container{Format: "gguf", Named: true}
	p.readVersion()
	tensors, pairs := p.Uint64("the number of tensors"), p.Uint64("the number of keys")
	p.check(bounds.Limit(tensors, format.MaxTensors, "tensors"))
	p.limitCount(pairs, minPairBytes)
	p.container.Metadata = p.readMetadata(pairs)
	p.limitCount(tensors, minInfoBytes)
	for i := uint64(0); i < tensors && p.Err() == nil; i++ {
		p.readTensor()
	}
	if p.Err() != nil {
		return nil, p.Err()
	}
	if err := p.locateTensors(size); err != nil {
		return nil, err
	}
	return p.container, nil
}

type parser struct {
	*cursor.Cursor
	prefetcher *headerPrefetcher
	container  *format.Container
	alignment  int64
	starts     []int64 // the offsets of all tensors, skipped ones too
}

// check records err, if it is not nil, as a failure at the current offset.
func (p *parser) check(err error) {
	if err != nil {
		p.Fail(p.Pos(), err)
	}
}

// limitCount fails if count items of at least itemBytes each would make the header
// longer than format.MaxHeaderBytes.
func (p *parser) limitCount(count, itemBytes uint64) {
	high, low := bits.Mul64(count, itemBytes)
	total, carry := bits.Add64(low, uint64(p.Pos()), 0)
	if high != 0 || carry != 0 {
		total = math.MaxUint64
	}
	p.check(bounds.Limit(total, format.MaxHeaderBytes, "bytes of header"))
}

// readVersion reads the signature and the version. It also sets the byte order,
// which only the version field reveals.
func (p *parser) readVersion() {
	if found := p.Bytes(int64(len(magic)), "the signature"); string(found) != magic {
		p.Failf(format.ErrCorrupt, 0, "expected %q, found %q", magic, found)
	}
	version := p.Uint32("the version")
	if version&math.MaxUint16 == 0 {
		p.Order, version = binary.BigEndian, bits.ReverseBytes32(version)
	}
	if version != 2 && version != 3 {
		p.Failf(format.ErrUnsupported, int64(len(magic)), "GGUF version %d; expected 2 or 3", version)
	}
}

func (p *parser) readName() string {
	length := p.Uint64("the length of a name")
	p.check(bounds.Limit(length, format.MaxNameBytes, "bytes of name"))
	p.limitCount(length, 1)
	return string(p.Bytes(int64(length), "a name"))
}

// readTensor reads one tensor's description. The offset stays relative to the data
// section until locateTensors runs.
func (p *parser) readTensor() {
	name := p.readName()
	rank := p.Uint32("a rank")
	p.check(bounds.Limit(uint64(rank), format.MaxRank, "axes (rank)"))
	if p.Err() != nil {
		return
	}
	shape := make([]int64, rank)
	for axis := range slices.Backward(shape) {
		shape[axis] = int64(p.Uint64("a size"))
	}
	code, offset := p.Uint32("a tensor's type"), p.Uint64("a tensor's offset")
	p.starts = append(p.starts, int64(offset))
	dtype, known := format.DTypeNamed(dtypes[code])
	if !known {
		p.container.Skipped = append(p.container.Skipped, format.Skipped{Name: name, Reason: fmt.Sprintf("unknown GGML type %d", code)})
		return
	}
	length, err := format.ByteSize(dtype, shape)
	if err == nil && offset > math.MaxInt64/2 {
		err = bounds.Corruptf("offset %d is out of range", offset)
	}
	if err != nil {
		p.check(fmt.Errorf("tensor %q: %w", name, err))
	}
	p.container.Tensors = append(p.container.Tensors, format.Tensor{
		Name: name, DType: dtype, Shape: shape,
		Data:      format.Span{Offset: int64(offset), Length: length},
		BigEndian: p.Order == binary.BigEndian && dtype.Size() > 1,
	})
}

// locateTensors turns the tensors' offsets into offsets in the file, and checks
// that the tensors fit in it. The cursor must be at the end of the header.
func (p *parser) locateTensors(size int64) error {
	start := (p.Pos() + p.alignment - 1) / p.alignment * p.alignment
	p.chooseVariants(size - start)
	ranges := make([]bounds.Range, len(p.container.Tensors))
	for i := range ranges {
		tensor := &p.container.Tensors[i]
		if tensor.Data.Offset += start; tensor.Data.Length == 0 {
			tensor.Data.Offset = 0 // it may point at padding that was never written
		}
		ranges[i] = bounds.Range{Name: tensor.Name, Offset: tensor.Data.Offset, Length: tensor.Data.Length}
	}
	padding := p.alignment
	if len(p.container.Skipped) > 0 {
		padding = math.MaxInt64 // any gap may be a skipped tensor
	}
	return bounds.Check(ranges, start, size, padding)
}
