package ziparchive

import (
	"bufio"
	"errors"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/flate"

	"ndfs/format"
	"ndfs/format/internal/bounds"
)

// Open returns the decoded bytes of Members[i]. It reads only as far as its
// caller does, and checks the length and the CRC on reaching the end.
func (a *Archive) Open(i int) (io.ReadCloser, error) {
	member := &a.Members[i]
	start, err := member.Locate(a.file, a.size)
	if err != nil {
		return nil, err
	}
	var decoded io.Reader = io.NewSectionReader(a.file, start, member.StoredSize)
	if member.Codec == format.Deflate {
		decoded = flate.NewReader(bufio.NewReader(decoded))
	}
	return io.NopCloser(&checkedReader{decoded: decoded, member: member}), nil
}

type checkedReader struct {
	decoded io.Reader
	member  *format.Member
	length  int64
	crc     uint32
}

func (r *checkedReader) Read(p []byte) (int, error) {
	n, err := r.decoded.Read(p)
	r.length += int64(n)
	r.crc = crc32.Update(r.crc, crc32.IEEETable, p[:n])
	m := r.member
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	ended := errors.Is(err, io.EOF)
	switch {
	case r.length > m.Size:
		return 0, bounds.Corruptf("member %q inflates past its declared size of %d bytes", m.Name, m.Size)
	case corrupt, err == io.ErrUnexpectedEOF: //nolint:errorlint // a wrapped one is the store's, not flate's
		return 0, bounds.Corruptf("member %q cannot be inflated: %v", m.Name, err)
	case ended && r.length < m.Size:
		return 0, bounds.Corruptf("member %q holds %d bytes, not the %d declared", m.Name, r.length, m.Size)
	case ended && m.HasCRC32 && r.crc != m.CRC32:
		return 0, bounds.Corruptf("member %q failed its CRC check: expected %08x, found %08x", m.Name, m.CRC32, r.crc)
	}
	return n, err
}
