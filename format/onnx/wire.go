package onnx

import (
	"encoding/binary"
	"io"
	"iter"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/cursor"
	"ndfs/format/internal/guess"
)

const (
	// readBytes is small, so that a read takes little of the values that follow a header.
	readBytes = 512
	// A field of longSkip bytes is worth not fetching. A run of shorter ones is fetched
	// runGrowth times its length ahead, up to maxAhead.
	longSkip  = 32 << 10
	runGrowth = 2
	maxAhead  = 8 << 20
	// nameSlack allows for names of different lengths, when offsets are guessed.
	nameSlack = 512
)

// The wire types.
const (
	varintKind  = protowire.VarintType
	fixed32Kind = protowire.Fixed32Type
	fixed64Kind = protowire.Fixed64Type
	bytesKind   = protowire.BytesType
)

// parser walks the file. Its cursor keeps the first error, and then no more fields come.
type parser struct {
	name string
	file io.ReaderAt
	size int64
	in   *cursor.Cursor

	found []*found
	// depth counts the messages that are open, and textBytes the strings that were read.
	depth     int
	textBytes int64

	guesser *guess.Guesser
	// runStart is where the last long skip ended, and announced how far the run from
	// there has been prefetched.
	runStart, announced int64
}

func newParser(file format.File) *parser {
	in := cursor.New(file.ReaderAt, file.Size)
	in.MaxRead = readBytes
	return &parser{name: file.Name, file: file.ReaderAt, size: file.Size, in: in, guesser: guess.New(file.ReaderAt, file.Size, nameSlack)}
}

// field is one field of a message. While it is being yielded, the cursor is at start,
// unless it is a varint.
type field struct {
	number protowire.Number
	kind   protowire.Type
	// The tag is at tagAt, and the value runs from start to end.
	tagAt, start, end int64
	varint            uint64
}

func (f field) length() int64 { return f.end - f.start }

// fields yields those of a message. It passes over whatever the caller leaves unread.
func (p *parser) fields(message field) iter.Seq[field] {
	return func(yield func(field) bool) {
		if !p.is(message, bytesKind, "a message") {
			return
		}
		if p.depth++; p.depth > format.MaxNesting {
			p.in.Failf(format.ErrLimit, message.tagAt, "messages that nest more than %d deep", format.MaxNesting)
		}
		defer func() { p.depth-- }()
		for p.in.Pos() < message.end && p.in.Err() == nil {
			f := p.next()
			if f.end > message.end && p.depth == 1 {
				p.in.Failf(format.ErrCorrupt, f.tagAt, "the file is cut short: at least %d bytes are missing", f.end-p.size)
			} else if f.end > message.end {
				p.in.Failf(format.ErrCorrupt, f.tagAt, "field %d is out of range: it ends at offset %d, its message at %d", f.number, f.end, message.end)
			}
			if p.in.Err() != nil || !yield(f) {
				return
			}
			p.skipTo(f.end)
		}
	}
}

func (p *parser) next() field {
	p.readAhead()
	f := field{tagAt: p.in.Pos()}
	f.number, f.kind = protowire.DecodeTag(p.varint())
	var length uint64
	switch f.kind {
	case varintKind:
		f.varint = p.varint()
	case fixed32Kind:
		length = 4
	case fixed64Kind:
		length = 8
	case bytesKind:
		length = p.varint()
	default:
		f.number = 0
	}
	if f.number < 1 || length > math.MaxInt64/4 {
		p.in.Failf(format.ErrCorrupt, f.tagAt, "expected a protobuf field, found number %d of wire type %d and length %d", f.number, f.kind, length)
	}
	f.start, f.end = p.in.Pos(), p.in.Pos()+int64(length)
	return f
}

func (p *parser) varint() uint64 {
	var stored [binary.MaxVarintLen64]byte
	at := p.in.Pos()
	for i := range stored {
		if stored[i] = p.in.Uint8("a protobuf field"); stored[i] < 0x80 {
			break
		}
	}
	value, length := protowire.ConsumeVarint(stored[:])
	if length < 0 {
		p.in.Failf(format.ErrCorrupt, at, "expected a varint, found % x", stored)
	}
	return value
}

func (p *parser) skipTo(end int64) {
	n := end - p.in.Pos()
	if n >= longSkip && p.in.Err() == nil {
		p.guesser.Observe(guess.Record{Start: p.runStart, End: end, Header: p.in.Pos() - p.runStart + readBytes}, math.MaxInt)
		p.runStart, p.announced = end, end
	}
	p.in.Skip(n, "a protobuf field")
}

// readAhead prefetches what follows a long run of nodes or of small tensors.
func (p *parser) readAhead() {
	at := p.in.Pos()
	if run := at - p.runStart; run >= longSkip/2 {
		if to := at + min(run*runGrowth, maxAhead); to-p.announced > (to-at)/2 {
			from := max(at, p.announced)
			bounds.WillNeed(p.file, from, to-from)
			p.announced = to
		}
	}
}

func (p *parser) is(f field, kind protowire.Type, what string) bool {
	if f.kind != kind {
		p.in.Failf(format.ErrCorrupt, f.tagAt, "expected %s in field %d, found wire type %d", what, f.number, f.kind)
	}
	return p.in.Err() == nil
}

func (p *parser) integer(f field) int64 {
	p.is(f, varintKind, "a number")
	return int64(f.varint)
}

func (p *parser) text(f field) string {
	if p.textBytes += f.length(); p.textBytes > format.MaxHeaderBytes {
		p.in.Failf(format.ErrLimit, f.tagAt, "more than %d bytes of names and metadata", format.MaxHeaderBytes)
	}
	if !p.is(f, bytesKind, "a string") {
		return ""
	}
	return string(p.in.Bytes(f.length(), "a string"))
}

// keyAndValue reads a StringStringEntryProto.
func (p *parser) keyAndValue(message field) (key, value string) {
	for f := range p.fields(message) {
		switch f.number {
		case 1:
			key = p.text(f)
		case 2:
			value = p.text(f)
		}
	}
	return key, value
}

// varints yields the numbers of a repeated field, which may be packed.
func (p *parser) varints(f field) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		if f.kind != bytesKind {
			yield(p.integer(f))
			return
		}
		for p.in.Pos() < f.end && p.in.Err() == nil {
			p.readAhead()
			if !yield(int64(p.varint())) {
				return
			}
		}
	}
}

func (p *parser) appendDims(dims []int64, f field) []int64 {
	for length := range p.varints(f) {
		if dims = append(dims, length); len(dims) > format.MaxRank {
			p.in.Failf(format.ErrLimit, f.tagAt, "a tensor of rank more than %d", format.MaxRank)
		}
	}
	return dims
}
