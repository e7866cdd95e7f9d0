package onnx

import (
	"google.golang.org/protobuf/encoding/protowire"

	"ndfs/format"
)

// The fields of TensorProto and SparseTensorProto.
const (
	tensorDims         = 1
	tensorDataType     = 2
	tensorSegment      = 3
	tensorFloatData    = 4
	tensorInt32Data    = 5
	tensorInt64Data    = 7
	tensorName         = 8
	tensorRawData      = 9
	tensorDoubleData   = 10
	tensorUint64Data   = 11
	tensorExternalData = 13
	tensorDataLocation = 14

	sparseValues, sparseIndices, sparseDims = 1, 2, 3
)

// The values of data_type that need care.
const floatCode, int64Code, stringCode = 1, 7, 8

var typeNames = map[int64]string{
	floatCode: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", int64Code: "int64", 9: "bool",
	10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 14: "complex64", 15: "complex128", 16: "bfloat16",
	17: "float8_e4m3fn", 18: "float8_e4m3fnuz", 19: "float8_e5m2", 20: "float8_e5m2fnuz", 21: "uint4", 22: "int4",
	23: "float4_e2m1fn", 24: "float8_e8m0fnu", 25: "uint2", 26: "int2", 27: "float6_e2m3fn", 28: "float6_e3m2fn",
}

// stored is what a TensorProto or a SparseTensorProto says, unchecked.
type stored struct {
	name string
	code int64
	dims []int64

	raw, floats, doubles, int32s, int64s, uint64s run
	// zeroIfAbsent is for an attribute of one number, which a writer may leave out if it is 0.
	zeroIfAbsent bool
	isSegment    bool

	isExternal               bool
	location, offset, length string

	// values and indices are set for a sparse tensor.
	values, indices *stored
}

// run is the fields that hold the values of one repeated field.
type run struct {
	// first is the first of them, and end is where the last ends.
	first field
	end   int64
	// bytes counts their values' stored bytes, where an unpacked varint counts as one.
	bytes int64
	// count is set only for the integers of an attribute.
	count int64
}

func (r *run) add(f field) {
	if r.end == 0 {
		r.first = f
	}
	if r.end, r.bytes = f.end, r.bytes+f.length(); f.kind == varintKind {
		r.bytes++
	}
}

// addOf is add for numbers that have the given wire type unless they are packed.
func (r *run) addOf(p *parser, f field, kind protowire.Type) {
	if f.kind == bytesKind || p.is(f, kind, "numbers") {
		r.add(f)
	}
}

func (p *parser) tensor(message field) *stored {
	t := new(stored)
	for f := range p.fields(message) {
		switch f.number {
		case tensorDims:
			t.dims = p.appendDims(t.dims, f)
		case tensorDataType:
			t.code = p.integer(f)
		case tensorSegment:
			t.isSegment = true
		case tensorName:
			t.name = p.text(f)
		case tensorRawData:
			t.raw = run{} // the last one counts
			t.raw.addOf(p, f, bytesKind)
		case tensorFloatData:
			t.floats.addOf(p, f, fixed32Kind)
		case tensorDoubleData:
			t.doubles.addOf(p, f, fixed64Kind)
		case tensorInt32Data:
			t.int32s.addOf(p, f, varintKind)
		case tensorInt64Data:
			t.int64s.addOf(p, f, varintKind)
		case tensorUint64Data:
			t.uint64s.addOf(p, f, varintKind)
		case tensorExternalData:
			t.setExternal(p.keyAndValue(f))
		case tensorDataLocation:
			t.isExternal = p.integer(f) == 1
		}
	}
	return t
}

func (t *stored) setExternal(key, value string) {
	switch key {
	case "location":
		t.location = value
	case "offset":
		t.offset = value
	case "length":
		t.length = value
	}
}

func (p *parser) sparseTensor(message field) *stored {
	t := &stored{values: new(stored), indices: new(stored)}
	for f := range p.fields(message) {
		switch f.number {
		case sparseValues:
			t.values = p.tensor(f)
		case sparseIndices:
			t.indices = p.tensor(f)
		case sparseDims:
			t.dims = p.appendDims(t.dims, f)
		}
	}
	t.name, t.code = t.values.name, t.values.code
	return t
}

// valuesOf returns the field that holds a type's values when raw_data does not, and
// whether those are varints.
func (t *stored) valuesOf(dtype format.DType) (values run, areVarints bool) {
	switch dtype {
	case format.Float32, format.Complex64:
		return t.floats, false
	case format.Float64, format.Complex128:
		return t.doubles, false
	case format.Int64:
		return t.int64s, true
	case format.Uint32, format.Uint64:
		return t.uint64s, true
	}
	return t.int32s, true
}
