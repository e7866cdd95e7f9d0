package cast

import (
	"math"
	"math/bits"
	"unsafe"

	"ndfs/format"
)

// kernels are the conversions to and from float32 for which a processor may have
// vector instructions. Most other conversions are built from them.
type kernels struct {
	fromFloat16, fromBFloat16        Func
	toFloat16, toBFloat16, toFloat64 Func
	// fromBlocks takes the place of some blockDecoders.
	fromBlocks map[string]Func
}

var portable = kernels{
	fromFloat16: func(dst, src []byte) {
		out := elements[uint32](dst)
		for i, x := range elements[uint16](src) {
			out[i] = widenFloat16(x)
		}
	},
	fromBFloat16: func(dst, src []byte) {
		out := elements[uint32](dst)
		for i, x := range elements[uint16](src) {
			out[i] = uint32(x) << 16
		}
	},
	toFloat16: func(dst, src []byte) {
		out := elements[uint16](dst)
		for i, x := range elements[uint32](src) {
			out[i] = roundToFloat16(x)
		}
	},
	toBFloat16: func(dst, src []byte) {
		out := elements[uint16](dst)
		for i, x := range elements[uint32](src) {
			out[i] = roundToBFloat16(x)
		}
	},
	toFloat64: numbers[float32, float64],
}

// fastest is replaced at start-up if the processor has vector instructions.
var fastest = portable

type number interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// elements reinterprets b as numbers, without copying. The processors that ndfs
// runs on are little-endian and allow any alignment.
func elements[T number](b []byte) []T {
	n := len(b) / int(unsafe.Sizeof(T(0)))
	if n == 0 {
		return nil // a *T there could reach past b's allocation
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), n)
}

// Bytes reinterprets floats as bytes, without copying, for use with a Func.
func Bytes[T float32 | float64](floats []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(floats))), len(floats)*int(unsafe.Sizeof(T(0))))
}

func numbers[From, To number](dst, src []byte) {
	in := elements[From](src)
	out := elements[To](dst)[:len(in)]
	for i, x := range in {
		out[i] = To(x)
	}
}

func integersTo[To number](from format.DType) Func {
	switch from {
	case format.Int8:
		return numbers[int8, To]
	case format.Int16:
		return numbers[int16, To]
	case format.Int32:
		return numbers[int32, To]
	case format.Int64:
		return numbers[int64, To]
	case format.Uint8:
		return numbers[uint8, To]
	case format.Uint16:
		return numbers[uint16, To]
	case format.Uint32:
		return numbers[uint32, To]
	default:
		return numbers[uint64, To]
	}
}

// float64ToOddFloat32 rounds to odd: it rounds toward zero, and sets the last bit
// if the result is inexact. Rounding that to a narrower type then gives the same
// result as rounding the float64 directly.
func float64ToOddFloat32(dst, src []byte) {
	out := elements[uint32](dst)
	for i, x := range elements[float64](src) {
		nearest := float32(x)
		exact, rounded := math.Float64bits(math.Abs(x)), math.Float64bits(math.Abs(float64(nearest)))
		// Take the signs of the differences. Branches here would often be
		// mispredicted.
		over, under := uint32((exact-rounded)>>63), uint32((rounded-exact)>>63)
		out[i] = (math.Float32bits(nearest) - over) | over | under
		if math.IsNaN(x) {
			out[i] = quietNaN32
		}
	}
}

func swap16(dst, src []byte) {
	out := elements[uint16](dst)
	for i, x := range elements[uint16](src) {
		out[i] = bits.ReverseBytes16(x)
	}
}

func swap32(dst, src []byte) {
	out := elements[uint32](dst)
	for i, x := range elements[uint32](src) {
		out[i] = bits.ReverseBytes32(x)
	}
}

func swap64(dst, src []byte) {
	out := elements[uint64](dst)
	for i, x := range elements[uint64](src) {
		out[i] = bits.ReverseBytes64(x)
	}
}
