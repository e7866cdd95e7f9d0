// Package idx locates the array in an IDX file, the format of MNIST, plain or
// gzipped.
//
// The format has no checksum and some writers mislabel their type, so the
// length must be exactly what the header implies. A gzipped file is inflated
// only as far as its header, unless its trailer disagrees with that length.
package idx

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"

	"ndfs/format"
	"ndfs/format/internal/bounds"
)

const (
	gzipMagic      = "\x1f\x8b"
	signatureBytes = 4
	maxHeaderBytes = signatureBytes + 4*format.MaxRank
)

var dtypes = map[byte]format.DType{
	0x08: format.Uint8, 0x09: format.Int8, 0x0B: format.Int16, 0x0C: format.Int32, 0x0D: format.Float32, 0x0E: format.Float64,
}

// Match reports whether a file that starts with head is a plain IDX file, or is
// gzipped and so may be one.
func Match(head []byte) bool { return hasSignature(head) || bytes.HasPrefix(head, []byte(gzipMagic)) }

// Fits is a stricter Match. A plain file must have the size that its header
// implies. A gzipped file must start with the IDX signature once head is inflated.
func Fits(head []byte, size int64) bool {
	if stream, err := gzip.NewReader(bytes.NewReader(head)); err == nil {
		inflated, _ := bufio.NewReader(stream).Peek(signatureBytes)
		return hasSignature(inflated)
	}
	tensor, err := parseHeader(head)
	return err == nil && checkLength(&tensor, size) == nil
}

func hasSignature(head []byte) bool {
	return len(head) >= signatureBytes && head[0] == 0 && head[1] == 0 && dtypes[head[2]] != format.Invalid
}

// Parse returns a container of one tensor, named format.LoneName. If the file
// is gzipped, the tensor's span refers to the container's one member.
func Parse(file io.ReaderAt, size int64) (*format.Container, error) {
	head := make([]byte, min(size, maxHeaderBytes))
	if err := bounds.ReadAt(file, head, 0); err != nil {
		return nil, err
	}
	if bytes.HasPrefix(head, []byte(gzipMagic)) {
		return parseGzipped(file, size)
	}
	tensor, err := parseHeader(head)
	if err != nil {
		return nil, err
	}
	if err := checkLength(&tensor, size); err != nil {
		return nil, err
	}
	return &format.Container{Format: "idx", Tensors: []format.Tensor{tensor}}, nil
}

func parseHeader(head []byte) (format.Tensor, error) {
	if len(head) < signatureBytes {
		return format.Tensor{}, bounds.CutInHeader(int64(signatureBytes - len(head)))
	}
	if !hasSignature(head) {
		return format.Tensor{}, bounds.Corruptf("expected an IDX signature, found % x", head[:signatureBytes])
	}
	rank := int(head[3])
	if err := bounds.Limit(uint64(rank), format.MaxRank, "axes (rank)"); err != nil {
		return format.Tensor{}, err
	}
	end := signatureBytes + 4*rank
	if end > len(head) {
		return format.Tensor{}, bounds.CutInHeader(int64(end - len(head)))
	}
	dtype, shape := dtypes[head[2]], make([]int64, rank)
	for axis := range shape {
		shape[axis] = int64(binary.BigEndian.Uint32(head[signatureBytes+4*axis:]))
	}
	length, err := format.ByteSize(dtype, shape)
	return format.Tensor{
		Name: format.LoneName, DType: dtype, Shape: shape, BigEndian: dtype.Size() > 1,
		Data: format.Span{Offset: int64(end), Length: length},
	}, err
}

func checkLength(tensor *format.Tensor, size int64) error {
	need, actual := tensor.Data.Length, size-tensor.Data.Offset
	switch {
	case actual < need:
		return bounds.CutInTensor(tensor.Name, need-actual)
	case actual > need:
		return bounds.Corruptf("shape %v of %s needs %d bytes, the file holds %d", tensor.Shape, tensor.DType, need, actual)
	}
	return nil
}

func parseGzipped(file io.ReaderAt, size int64) (*format.Container, error) {
	const bufferBytes = 64 << 10
	stream, err := gzip.NewReader(bufio.NewReaderSize(io.NewSectionReader(file, 0, size), bufferBytes))
	if err != nil {
		return nil, gzipError(err)
	}
	inflated := bufio.NewReader(stream)
	head, err := inflated.Peek(maxHeaderBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, gzipError(err)
	}
	if !hasSignature(head) {
		return nil, fmt.Errorf("a gzipped file that is not IDX (perhaps a tar archive); unpack it first: %w", format.ErrUnsupported)
	}
	tensor, err := parseHeader(head)
	if err != nil {
		return nil, err
	}
	if err := checkInflatedLength(&tensor, file, size, inflated); err != nil {
		return nil, err
	}
	tensor.Data.Member = 1
	member := format.Member{Name: format.LoneName, Codec: format.Gzip, StoredSize: size, Size: tensor.Data.Offset + tensor.Data.Length}
	return &format.Container{Format: "idx", Tensors: []format.Tensor{tensor}, Members: []format.Member{member}}, nil
}

// checkInflatedLength checks that a gzipped file inflates to the length that the
// IDX header implies. It trusts the gzip trailer if that gives the same length.
// Otherwise it inflates the file and counts, because the trailer covers only the
// last stream and there may be several.
func checkInflatedLength(tensor *format.Tensor, file io.ReaderAt, size int64, inflated io.Reader) error {
	var trailer [4]byte
	if err := bounds.ReadAt(file, trailer[:], size-int64(len(trailer))); err != nil {
		return err
	}
	need := tensor.Data.Offset + tensor.Data.Length
	if binary.LittleEndian.Uint32(trailer[:]) == uint32(need) {
		return nil
	}
	actual, err := io.Copy(io.Discard, io.LimitReader(inflated, need+1))
	switch {
	case actual > need:
		return bounds.Corruptf("the file inflates past its declared size: shape %v of %s needs %d bytes", tensor.Shape, tensor.DType, tensor.Data.Length)
	case actual < need && (err == nil || endedEarly(err)):
		return bounds.Corruptf("the file is cut short in tensor %q: %d bytes are missing after inflation", tensor.Name, need-actual)
	}
	return gzipError(err)
}

// endedEarly reports whether the gzip stream was truncated. It ignores wrapped
// errors, because those come from the store and not from gzip.
func endedEarly(err error) bool {
	return err == io.ErrUnexpectedEOF || err == io.EOF //nolint:errorlint // see above
}

func gzipError(err error) error {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case endedEarly(err):
		return bounds.Corruptf("the file is cut short: its gzip stream has no end")
	case errors.Is(err, gzip.ErrChecksum):
		return bounds.Corruptf("the gzip stream failed its CRC check")
	case corrupt, errors.Is(err, gzip.ErrHeader):
		return bounds.Corruptf("the file cannot be inflated: %v", err)
	}
	return err
}
