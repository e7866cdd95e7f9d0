package format

import "slices"

// DType is an element type. Its numeric values may change between releases, so
// store its name.
type DType uint8

// The element types.
const (
	Invalid DType = iota
	Bool
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float16
	Float32
	Float64
	BFloat16
	Float8E4M3FN
	Float8E4M3FNUZ
	Float8E5M2
	Float8E5M2FNUZ
	Float8E8M0FNU
	Complex32
	Complex64
	Complex128
)

// Kind is a family of element types.
type Kind uint8

// The families. A packed type is quantized or narrower than a byte. Its elements
// are stored in blocks, and a block cannot be split. An element of a string type is
// a character: a byte for "bytes", and a code point for "str". The last axis of such a
// tensor runs along each string, which is padded with zeros, as in NumPy.
const (
	KindBool Kind = iota + 1
	KindInt
	KindUint
	KindFloat
	KindComplex
	KindPacked
	KindString
)

type dtypeInfo struct {
	name            string
	kind            Kind
	elements, bytes int64 // of one block
}

var dtypes = slices.Concat([]dtypeInfo{
	Invalid:        {"invalid", 0, 1, 1},
	Bool:           {"bool", KindBool, 1, 1},
	Int8:           {"int8", KindInt, 1, 1},
	Int16:          {"int16", KindInt, 1, 2},
	Int32:          {"int32", KindInt, 1, 4},
	Int64:          {"int64", KindInt, 1, 8},
	Uint8:          {"uint8", KindUint, 1, 1},
	Uint16:         {"uint16", KindUint, 1, 2},
	Uint32:         {"uint32", KindUint, 1, 4},
	Uint64:         {"uint64", KindUint, 1, 8},
	Float16:        {"float16", KindFloat, 1, 2},
	Float32:        {"float32", KindFloat, 1, 4},
	Float64:        {"float64", KindFloat, 1, 8},
	BFloat16:       {"bfloat16", KindFloat, 1, 2},
	Float8E4M3FN:   {"float8_e4m3fn", KindFloat, 1, 1},
	Float8E4M3FNUZ: {"float8_e4m3fnuz", KindFloat, 1, 1},
	Float8E5M2:     {"float8_e5m2", KindFloat, 1, 1},
	Float8E5M2FNUZ: {"float8_e5m2fnuz", KindFloat, 1, 1},
	Float8E8M0FNU:  {"float8_e8m0fnu", KindFloat, 1, 1},
	Complex32:      {"complex32", KindComplex, 1, 4},
	Complex64:      {"complex64", KindComplex, 1, 8},
	Complex128:     {"complex128", KindComplex, 1, 16},
}, packedTypes, stringTypes)

var stringTypes = []dtypeInfo{{"bytes", KindString, 1, 1}, {"str", KindString, 1, 4}}

// DTypeNamed returns the type whose String is name.
func DTypeNamed(name string) (DType, bool) {
	for d := Bool; int(d) < len(dtypes); d++ {
		if dtypes[d].name == name {
			return d, true
		}
	}
	return Invalid, false
}

// String returns the type's name in NumPy, or in ml_dtypes if NumPy lacks it. A
// type that both lack has the name that its file format uses, in lower case.
func (d DType) String() string { return dtypes[d].name }

// Kind returns the type's family.
func (d DType) Kind() Kind { return dtypes[d].kind }

// Size returns the bytes of one element, or of one block of a packed type.
func (d DType) Size() int64 { return dtypes[d].bytes }

// Block returns how many elements are stored together, and in how many bytes.
func (d DType) Block() (elements, bytes int64) { return dtypes[d].elements, dtypes[d].bytes }
