package view

import (
	"encoding/binary"
	"strconv"

	"ndfs/format"
	"ndfs/internal/typecodes"
)

const (
	// The magic, version 1.0, and room for the length of the rest. A header of
	// format.MaxRank axes is far below that version's limit.
	npyPreamble  = "\x93NUMPY\x01\x00\x00\x00"
	npyAlignment = 64
)

// npyDescr returns the two parts of a type's "descr" in a .npy header. A type
// that NumPy lacks is described as opaque items of the same size. The caller
// joins the parts, so that the result stays on its stack: View.Size runs for
// every stat, and must not allocate.
func npyDescr(dtype format.DType) (prefix, code string) {
	code, inNumPy := typecodes.Npy.Code(dtype.String())
	switch {
	case !inNumPy:
		return "|V", strconv.FormatInt(dtype.Size(), 10)
	case dtype.Size() == 1:
		return "|", code // a single byte has no byte order
	}
	return "<", code
}

// appendNpyHeader appends the view's .npy header to b, which must be empty. If
// NumPy lacks the view's type, a comment in the header names it. For strings, the last
// axis becomes part of the type.
func (v View) appendNpyHeader(b []byte) []byte {
	if last := len(v.shape) - 1; v.DType().Kind() == format.KindString {
		prefix := "<U"
		if v.DType().Size() == 1 {
			prefix = "|S"
		}
		return appendNpyHeader(b, prefix+strconv.FormatInt(v.shape[last], 10), v.shape[:last], "")
	}
	var comment string
	if _, inNumPy := typecodes.Npy.Code(v.DType().String()); !inNumPy {
		comment = v.DType().String()
	}
	dtype, shape := v.Array()
	prefix, code := npyDescr(dtype)
	return appendNpyHeader(b, prefix+code, shape, comment)
}

// NpyHeader returns the .npy header for an array that is not a view of a tensor.
// descr is its type as NumPy writes it.
func NpyHeader(descr string, shape ...int64) []byte { return appendNpyHeader(nil, descr, shape, "") }

func appendNpyHeader(b []byte, descr string, shape []int64, comment string) []byte {
	b = append(append(b, npyPreamble+"{'descr': '"...), descr...)
	b = append(b, "', 'fortran_order': False, 'shape': ("...)
	for axis, length := range shape {
		if axis > 0 {
			b = append(b, ", "...)
		}
		b = strconv.AppendInt(b, length, 10)
	}
	if len(shape) == 1 {
		b = append(b, ',')
	}
	b = append(b, "), }"...)
	if comment != "" {
		b = append(append(b, " # "...), comment...)
	}
	for (len(b)+1)%npyAlignment != 0 {
		b = append(b, ' ')
	}
	b = append(b, '\n')
	binary.LittleEndian.PutUint16(b[len(npyPreamble)-2:], uint16(len(b)-len(npyPreamble)))
	return b
}
