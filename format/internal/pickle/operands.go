package pickle

import (
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"slices"
	"strconv"

	"ndfs/format"
)

const (
	maxProtocol = 5
	// maxLine bounds the name of a module or class.
	maxLine = 1024
	// maxLongBytes bounds an integer, which takes more than linear time to print.
	maxLongBytes = 64
	// maxReadOver is the longest Blob that is read although it is not kept. On a remote
	// file that is faster than a round trip to what follows it.
	maxReadOver = 256 << 10
)

// number reads an unsigned little-endian integer of the given width.
func (m *machine) number(width int64) (n uint64) {
	for i, b := range m.in.Bytes(width, "the pickle") {
		n |= uint64(b) << (8 * i)
	}
	return n
}

// limited returns n, or fails if n more bytes would make the pickle longer than
// format.MaxHeaderBytes.
func (m *machine) limited(n uint64) int64 {
	if n > uint64(format.MaxHeaderBytes-m.used()) {
		m.in.Failf(format.ErrLimit, m.at, "%d more bytes would make a pickle of more than %d", n, format.MaxHeaderBytes)
		return 0
	}
	return int64(n)
}

// frame reads the length of a frame, which only helps with buffering. Before
// Python 3.7 it included even the longest strings.
func (m *machine) frame() {
	if n := m.number(8); !m.InPlace {
		m.limited(n)
	}
}

// lengthPrefixed reads a length and that many bytes, which are valid until the
// next read.
func (m *machine) lengthPrefixed(width int64) []byte {
	return m.in.Bytes(m.limited(m.number(width)), "the pickle")
}

// pushString reads a length, and then text or bytes.
func (m *machine) pushString(width int64, text bool) {
	switch n := m.number(width); {
	case m.InPlace && n > MaxCopied:
		m.pushBlob(&Blob{Offset: m.in.Pos(), Length: int64(min(n, math.MaxInt64)), Text: text})
	case text:
		m.push(string(m.in.Bytes(m.limited(n), "the pickle")))
	default:
		m.push(Bytes(m.in.Bytes(m.limited(n), "the pickle")))
	}
}

func (m *machine) pushBlob(blob *Blob) {
	if blob.Length <= maxReadOver {
		m.in.Bytes(blob.Length, "the pickle")
	} else {
		m.in.Skip(blob.Length, "the pickle")
	}
	m.blobBytes += blob.Length
	m.push(blob)
}

func (m *machine) line() string {
	var text []byte
	for len(text) <= maxLine && m.in.Err() == nil {
		b := m.in.Uint8("the pickle")
		if b == '\n' {
			return string(text)
		}
		text = append(text, b)
	}
	m.corrupt("expected a line of at most %d bytes, found %.40q", maxLine, text)
	return ""
}

func (m *machine) protocol() {
	if version := m.number(1); version > maxProtocol {
		m.in.Failf(format.ErrUnsupported, m.at, "pickle protocol %d, and the last known is %d", version, maxProtocol)
	}
}

func (m *machine) float() float64 { return math.Float64frombits(bits.ReverseBytes64(m.number(8))) }

// decimal reads an int of Python 2 that needs more than 32 bits.
func (m *machine) decimal() int64 {
	text := m.line()
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		m.corrupt("expected an integer, found %.40q", text)
	}
	return n
}

// long decodes a little-endian integer in two's complement.
func long(stored []byte) Value {
	if len(stored) > maxLongBytes {
		return &Object{Callable: Global{"builtins", "int"}}
	}
	digits := slices.Clone(stored)
	slices.Reverse(digits)
	n := new(big.Int).SetBytes(digits)
	if len(digits) > 0 && digits[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(digits))))
	}
	if n.IsInt64() {
		return n.Int64()
	}
	return n
}

// extension stands for a class that the writer had registered by number.
func extension(code uint64) Global { return Global{"copyreg", fmt.Sprint("extension ", code)} }
