package cast

import (
	"math"

	"ndfs/format"
)

// Affine turns each float32 q of src into (q - zeroPoint) * scale, as PyTorch
// dequantizes. dst may be src. If scale is a float32, the product is exact in float64,
// so the result is that of multiplying in float32.
func Affine(dst, src []byte, scale float64, zeroPoint float32) {
	in := elements[float32](src)
	out := elements[float32](dst)[:len(in)]
	for i, q := range in {
		out[i] = float32(float64(q-zeroPoint) * scale)
	}
}

// AffineInt32 returns PyTorch's conversion to float32 of int32 with a single scale.
// Unlike Affine it subtracts integers, which rounds less and may wrap around.
func AffineInt32(scale float32, zeroPoint int32) Func {
	return func(dst, src []byte) {
		out := elements[float32](dst)
		for i, q := range elements[int32](src) {
			out[i] = float32(q-zeroPoint) * scale
		}
	}
}

// Adder returns a Func that adds each element of src to that of dst. Every sum is
// rounded to the type, integers wrap around, and the sum of booleans is their "or". It
// returns nil for a type that PyTorch cannot add: float8, and the packed types.
func Adder(dtype format.DType) Func {
	switch dtype {
	case format.Bool:
		return func(dst, src []byte) {
			for i, x := range src {
				dst[i] = min(dst[i]|x, 1)
			}
		}
	case format.Int8, format.Uint8:
		return add[uint8]
	case format.Int16, format.Uint16:
		return add[uint16]
	case format.Int32, format.Uint32:
		return add[uint32]
	case format.Int64, format.Uint64:
		return add[uint64]
	case format.Float16, format.Complex32:
		return addHalves(widenFloat16, roundToFloat16)
	case format.BFloat16:
		return addHalves(func(x uint16) uint32 { return uint32(x) << 16 }, roundToBFloat16)
	case format.Float32, format.Complex64:
		return add[float32]
	case format.Float64, format.Complex128:
		return add[float64]
	}
	return nil
}

func add[T number](dst, src []byte) {
	out := elements[T](dst)
	for i, x := range elements[T](src) {
		out[i] += x
	}
}

func addHalves(widen func(uint16) uint32, round func(uint32) uint16) Func {
	return func(dst, src []byte) {
		out := elements[uint16](dst)
		for i, x := range elements[uint16](src) {
			out[i] = round(math.Float32bits(math.Float32frombits(widen(out[i])) + math.Float32frombits(widen(x))))
		}
	}
}
