package archive

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"

	"ndfs/format"
)

// newDecoder returns a member's decoded bytes. No decoder needs to be closed.
func newDecoder(member *format.Member, stored *bufio.Reader) (io.Reader, error) {
	switch member.Codec {
	case format.Gzip:
		return gzip.NewReader(stored)
	case format.Zstd:
		return zstd.NewReader(stored, zstd.WithDecoderConcurrency(1)) // starts no goroutine
	case format.Latin1:
		return latin1{stored}, nil
	case format.Protobuf:
		return &numbers{stored: stored, width: int(member.Width)}, nil
	default:
		return flate.NewReader(stored), nil
	}
}

type latin1 struct{ stored *bufio.Reader }

func (l latin1) Read(p []byte) (int, error) {
	for i := range p {
		point, _, err := l.stored.ReadRune()
		if err != nil {
			return i, err
		}
		if point > math.MaxUint8 {
			return i, fmt.Errorf("expected Latin-1 text, found %U", point)
		}
		p[i] = byte(point)
	}
	return len(p), nil
}

// numbers decodes format.Protobuf. A packed field must hold varints, unless width is 0.
type numbers struct {
	stored *bufio.Reader
	width  int
	// field is the number of the first field, which is the one to decode.
	field protowire.Number
	// varints and plain count the stored bytes that are left of the current field. They
	// are to be decoded and to be copied.
	varints, plain uint64
	// unread is what is left of the last number, which lies in scratch.
	unread  []byte
	scratch [8]byte
}

func (d *numbers) Read(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		switch {
		case len(d.unread) > 0:
			copied := copy(p[n:], d.unread)
			n, d.unread = n+copied, d.unread[copied:]
		case d.plain > 0:
			var copied int
			copied, err = d.stored.Read(p[n:][:min(uint64(len(p)-n), d.plain)])
			n, d.plain, err = n+copied, d.plain-uint64(copied), noEOF(err)
		case d.varints > 0:
			var length int
			if length, err = d.decodeNumber(); uint64(length) > d.varints {
				err = errors.New("a number runs past the end of its field")
			}
			d.varints -= uint64(length)
		default:
			err = d.nextField()
		}
	}
	return n, err
}

// decodeNumber puts one varint in unread, and returns its stored length.
func (d *numbers) decodeNumber() (int, error) {
	value, length, err := d.varint()
	if err == nil {
		d.unread = binary.LittleEndian.AppendUint64(d.scratch[:0], value)[:d.width]
	}
	return length, err
}

func (d *numbers) varint() (uint64, int, error) {
	ahead, _ := d.stored.Peek(binary.MaxVarintLen64) // fewer remain at the end
	value, length := protowire.ConsumeVarint(ahead)
	if length < 0 {
		return 0, 0, protowire.ParseError(length)
	}
	_, err := d.stored.Discard(length)
	return value, length, err
}

// nextField returns io.EOF after the last.
func (d *numbers) nextField() error {
	if _, err := d.stored.Peek(1); err != nil {
		return err
	}
	tag, _, err := d.varint()
	if err != nil {
		return err
	}
	field, kind := protowire.DecodeTag(tag)
	if d.field == 0 {
		d.field = field
	}
	var length uint64
	switch kind {
	case protowire.VarintType:
		if field == d.field {
			_, err = d.decodeNumber()
		} else {
			_, _, err = d.varint()
		}
	case protowire.Fixed32Type:
		length = 4
	case protowire.Fixed64Type:
		length = 8
	case protowire.BytesType:
		length, _, err = d.varint()
	default:
		err = fmt.Errorf("expected a protobuf field, found wire type %d", kind)
	}
	switch {
	case err != nil:
	case field != d.field:
		_, err = d.stored.Discard(int(length))
	case d.width == 0:
		d.plain = length
	default:
		d.varints = length
	}
	return noEOF(err)
}

func noEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
