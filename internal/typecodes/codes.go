package typecodes

// MXNet holds the type flags of an NDArray record. They count from 0 with no gap.
var MXNet = newTable(map[string]uint32{
	"float32": 0, "float64": 1, "float16": 2, "uint8": 3, "int32": 4, "int8": 5, "int64": 6,
	"bool": 7, "int16": 8, "uint16": 9, "uint32": 10, "uint64": 11, "bfloat16": 12,
}, nil)

// Safetensors holds the values of "dtype" in a safetensors header. The Python
// client repeats them in python/ndfs/_dtypes.py, and a test compares the two.
var Safetensors = newTable(map[string]string{
	"bool": "BOOL", "complex64": "C64",
	"int8": "I8", "int16": "I16", "int32": "I32", "int64": "I64",
	"uint8": "U8", "uint16": "U16", "uint32": "U32", "uint64": "U64",
	"float16": "F16", "bfloat16": "BF16", "float32": "F32", "float64": "F64",
	"float8_e4m3fn": "F8_E4M3", "float8_e4m3fnuz": "F8_E4M3FNUZ",
	"float8_e5m2": "F8_E5M2", "float8_e5m2fnuz": "F8_E5M2FNUZ", "float8_e8m0fnu": "F8_E8M0",
	"float4_e2m1fn": "F4", "float6_e2m3fn": "F6_E2M3", "float6_e3m2fn": "F6_E3M2",
}, nil)

// Npy holds the values of "descr" in a .npy header, without the first
// character, which gives the byte order. Only the types that NumPy itself has
// are written with a code.
var Npy = newTable(map[string]string{
	"bool": "b1",
	"int8": "i1", "int16": "i2", "int32": "i4", "int64": "i8",
	"uint8": "u1", "uint16": "u2", "uint32": "u4", "uint64": "u8",
	"float16": "f2", "float32": "f4", "float64": "f8",
	"complex64": "c8", "complex128": "c16",
}, map[string]string{
	"?":  "bool",
	"b2": "bfloat16", // MXNet 2 writes this, but NumPy cannot read it.
})
