package view

import (
	"encoding/binary"
	"strconv"

	"ndfs/format"
)

const (
	// The magic, version 1.0, and room for the length of the rest. A header of
	// format.MaxRank axes is far below that version's limit.
	npyPreamble  = "\x93NUMPY\x01\x00\x00\x00"
	npyAlignment = 64
)

var npyTypes = [...]string{
	format.Bool:       "|b1",
	format.Int8:       "|i1",
	format.Int16:      "<i2",
	format.Int32:      "<i4",
	format.Int64:      "<i8",
	format.Uint8:      "|u1",
	format.Uint16:     "<u2",
	format.Uint32:     "<u4",
	format.Uint64:     "<u8",
	format.Float16:    "<f2",
	format.Float32:    "<f4",
	format.Float64:    "<f8",
	format.Complex64:  "<c8",
	format.Complex128: "<c16",
}

func inNumPy(dtype format.DType) bool { return int(dtype) < len(npyTypes) && npyTypes[dtype] != "" }

// appendNpyHeader appends to b, which must be empty.
func (v View) appendNpyHeader(b []byte) []byte {
	dtype, shape := v.Array()
	var comment string
	if !inNumPy(v.DType()) {
		comment = v.DType().String()
	}
	if inNumPy(dtype) {
		return appendNpyHeader(b, npyTypes[dtype], shape, comment)
	}
	return appendNpyHeader(b, "|V"+strconv.FormatInt(dtype.Size(), 10), shape, comment)
}

// NpyHeader returns the header of an array that is no tensor's view. descr is
// its type as NumPy writes it.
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
