// Package npyheader reads the header of a NumPy array, alone or in an archive.
package npyheader

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/internal/typecodes"
)

// Magic starts every array.
const Magic = "\x93NUMPY"

// dictionaryBytes is how much of a header is parsed. The rest is padding, unless
// the header lists the fields of a structured type, which is refused anyway.
const dictionaryBytes = 64 << 10

// Header is the text before an array, not yet interpreted.
type Header struct {
	// End is where the elements start.
	End  int64
	text []byte
}

// Read reads the header at the start of a stream of the given size.
func Read(stream io.Reader, size int64) (Header, error) {
	var header Header
	next := func(n int64) ([]byte, error) {
		if header.End += n; header.End > size {
			return nil, bounds.CutInHeader(header.End - size)
		}
		field := make([]byte, min(n, dictionaryBytes))
		_, err := io.ReadFull(stream, field)
		return field, err
	}
	start, err := next(int64(len(Magic)) + 2)
	if err != nil {
		return Header{}, err
	}
	width, err := lengthWidth(start)
	if err != nil {
		return Header{}, err
	}
	field, err := next(width)
	if err != nil {
		return Header{}, err
	}
	length := binary.LittleEndian.Uint32(append(field, 0, 0))
	if err := bounds.Limit(uint64(length), format.MaxHeaderBytes, "bytes of header"); err != nil {
		return Header{}, err
	}
	header.text, err = next(int64(length))
	return header, err
}

func lengthWidth(start []byte) (int64, error) {
	switch major, minor := start[len(Magic)], start[len(Magic)+1]; {
	case string(start[:len(Magic)]) != Magic:
		return 0, bounds.Corruptf("expected NumPy's signature, found %q", start)
	case major < 1 || major > 3 || minor != 0:
		return 0, fmt.Errorf("npy version %d.%d: %w", major, minor, format.ErrUnsupported)
	case major == 1:
		return 2, nil
	}
	return 4, nil
}

// Tensor returns the array that the header describes. The caller must check that
// its span fits in the file. A valid array whose elements are not numbers or strings gives
// format.ErrUnsupported.
func (h Header) Tensor(name string) (format.Tensor, error) {
	dict, err := parseDictionary(string(h.text))
	if err != nil {
		return format.Tensor{}, err
	}
	shape := dict.shape
	dtype, characters, isString := stringType(dict.descr)
	if isString {
		shape = append(slices.Clip(shape), characters)
	} else if dtype, err = dtypeOf(dict.descr, dict.comment); err != nil {
		return format.Tensor{}, err
	}
	length, err := format.ByteSize(dtype, shape)
	if err != nil {
		return format.Tensor{}, err
	}
	tensor := format.Tensor{
		Name: name, DType: dtype, Shape: shape,
		BigEndian: strings.HasPrefix(dict.descr, ">") && dtype.Size() > 1,
		Data:      format.Span{Offset: h.End, Length: length},
	}
	if dict.fortranOrder && length > 0 {
		tensor.Strides = fortranStrides(dict.shape)
	}
	if isString && tensor.Strides != nil {
		for axis := range tensor.Strides {
			tensor.Strides[axis] *= characters
		}
		tensor.Strides = append(tensor.Strides, 1)
	}
	return tensor, nil
}

// stringType returns the type and the number of characters of a descr such as "<U5".
func stringType(descr string) (dtype format.DType, characters int64, ok bool) {
	for letter, name := range map[string]string{"S": "bytes", "U": "str"} {
		digits, found := strings.CutPrefix(strings.TrimLeft(descr, "<>|="), letter)
		if n, err := strconv.ParseUint(digits, 10, 31); found && err == nil {
			dtype, ok = format.DTypeNamed(name)
			return dtype, int64(n), ok
		}
	}
	return format.Invalid, 0, false
}

// fortranStrides returns the strides of Fortran order, or nil if C order is the
// same for this shape.
func fortranStrides(shape []int64) []int64 {
	strides := make([]int64, len(shape))
	elements := int64(1)
	for axis, length := range shape {
		strides[axis] = elements
		elements *= length
	}
	if len(shape) == 0 || slices.Contains(shape, elements) {
		return nil
	}
	return strides
}

func dtypeOf(descr, comment string) (format.DType, error) {
	code := strings.TrimLeft(descr, "<>|=")
	if dtype, ok := format.DTypeNamed(typecodes.Npy.Name(code)); ok {
		return dtype, nil
	}
	// ndfs writes a type that NumPy lacks as opaque items, and names it in a comment.
	for word := range strings.FieldsFuncSeq(comment, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if dtype, ok := format.DTypeNamed(word); ok && dtype.Kind() != format.KindPacked && dtype.Kind() != format.KindString && code == "V"+strconv.FormatInt(dtype.Size(), 10) {
			return dtype, nil
		}
	}
	if strings.HasPrefix(code, "O") {
		return format.Invalid, fmt.Errorf("an object array, whose data is a pickle: %w", format.ErrUnsupported)
	}
	return format.Invalid, fmt.Errorf("an array of type %.40q: %w", descr, format.ErrUnsupported)
}
