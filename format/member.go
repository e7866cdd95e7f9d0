package format

import (
	"encoding/binary"
	"fmt"
	"io"
)

// Codec says how a member's bytes are stored.
type Codec uint8

// The codecs.
const (
	Stored  Codec = iota
	Deflate       // a raw stream, checked against Member.CRC32
	Gzip          // one or more gzip streams, which carry their own checksums
	Zstd          // one or more zstd frames
	Latin1        // UTF-8 text, in which each code point stands for one byte
	Literal       // nothing is stored, and Member.Literal holds the bytes
	// Protobuf is a run of fields, which starts with the one that holds the numbers.
	// That field may be packed, and may come again. Other fields are passed over.
	Protobuf
)

// Member is a part of a file whose bytes must be found or decoded when they are read,
// such as one part of an archive, or the whole of a gzipped file.
type Member struct {
	Name string
	// Offset is where the stored bytes start. If ZipHeader is set, it is where the
	// zip local header before them starts; see Locate.
	Offset int64
	// StoredSize and Size are the lengths before and after decoding.
	StoredSize, Size int64
	// CRC32 is the IEEE checksum of the decoded bytes, if HasCRC32.
	CRC32     uint32
	HasCRC32  bool
	ZipHeader bool
	Codec     Codec
	// File has the same meaning as Span.File.
	File int32
	// Width is how many bytes each varint becomes, for the codec Protobuf. It is 0 if the
	// numbers have a fixed size.
	Width uint8
	// Literal is the bytes that the parser computed, for the codec of that name.
	Literal string
	// Nested is set if the decoded bytes are a container of their own. The member then
	// stands for one tensor of it, little-endian and in C order, and Size is that tensor's.
	Nested *Nested
}

// Nested is the tensor that a container within a member must hold. That container is
// parsed only when the tensor is read.
type Nested struct {
	DType DType
	Shape []int64
	// Shared means that the container also holds other tensors, and runs to the end of the
	// file. Member.Name then picks the tensor, and Member.StoredSize is a lower bound.
	Shared bool
}

const (
	zipHeaderMagic = 0x04034b50
	zipHeaderBytes = 30
)

// Locate returns where the member's stored bytes start in its file. It reads the
// zip local header if there is one. Parsers leave that read for later, because on
// a remote file it costs a round trip for each member.
func (m *Member) Locate(file io.ReaderAt, size int64) (int64, error) {
	start := m.Offset
	if m.ZipHeader {
		if start < 0 || start > size-zipHeaderBytes {
			return 0, fmt.Errorf("member %q: header at offset %d lies outside the file's %d bytes: %w", m.Name, start, size, ErrCorrupt)
		}
		var header [zipHeaderBytes]byte
		if _, err := file.ReadAt(header[:], start); err != nil {
			return 0, err
		}
		if binary.LittleEndian.Uint32(header[:]) != zipHeaderMagic {
			return 0, fmt.Errorf("member %q: offset %d: expected a zip header, found % x: %w", m.Name, start, header[:4], ErrCorrupt)
		}
		start += zipHeaderBytes + int64(binary.LittleEndian.Uint16(header[26:])) + int64(binary.LittleEndian.Uint16(header[28:]))
	}
	if m.StoredSize > size-start {
		return 0, fmt.Errorf("member %q: needs %d bytes at offset %d, the file has %d: %w", m.Name, m.StoredSize, start, size, ErrCorrupt)
	}
	return start, nil
}
