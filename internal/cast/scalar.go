package cast

import (
	"encoding/binary"
	"math"

	"ndfs/format"
)

// Bit patterns of float32.
const (
	sign32     = 0x8000_0000
	infinity32 = 0x7f80_0000
	quietNaN32 = 0x7fc0_0000
	// rebias16 turns the exponent of a float16 into that of a float32.
	rebias16 = (127 - 15) << 23
	// Magnitudes from minNormal16 up to overflow16 have the exponents of a normal
	// float16.
	minNormal16 = (127 - 14) << 23
	overflow16  = (127 + 16) << 23
)

// Uint returns an unsigned integer of 1, 2, 4 or 8 bytes.
func Uint(item []byte) uint64 {
	switch len(item) {
	case 1:
		return uint64(item[0])
	case 2:
		return uint64(binary.LittleEndian.Uint16(item))
	case 4:
		return uint64(binary.LittleEndian.Uint32(item))
	default:
		return binary.LittleEndian.Uint64(item)
	}
}

// Int returns a signed integer of 1, 2, 4 or 8 bytes.
func Int(item []byte) int64 {
	unused := 64 - 8*len(item)
	return int64(Uint(item)) << unused >> unused
}

// Decoder returns a function that decodes one element of a floating-point type.
// The result is exact.
func Decoder(dtype format.DType) func(item []byte) float64 {
	switch dtype {
	case format.Float64:
		return func(item []byte) float64 { return math.Float64frombits(Uint(item)) }
	case format.Float32:
		return func(item []byte) float64 { return float64(math.Float32frombits(uint32(Uint(item)))) }
	case format.BFloat16:
		return func(item []byte) float64 { return float64(math.Float32frombits(uint32(Uint(item)) << 16)) }
	case format.Float16:
		return func(item []byte) float64 { return float64(math.Float32frombits(widenFloat16(uint16(Uint(item))))) }
	default:
		table := byteTables()[dtype]
		return func(item []byte) float64 { return float64(table[item[0]]) }
	}
}

func widenFloat16(x uint16) uint32 {
	sign, magnitude := uint32(x&0x8000)<<16, uint32(x&0x7fff)
	switch {
	case magnitude < 0x0400:
		return sign | math.Float32bits(float32(magnitude)*0x1p-24)
	case magnitude < 0x7c00:
		return sign | (magnitude<<13 + rebias16)
	case magnitude == 0x7c00:
		return sign | infinity32
	default:
		return sign | quietNaN32 | magnitude<<13
	}
}

func roundToFloat16(x uint32) uint16 {
	sign, magnitude := uint16(x>>16)&0x8000, x&^sign32
	switch {
	case magnitude < minNormal16:
		// Just above 0.5, float32 values have the same spacing as float16's
		// subnormals. Adding 0.5 therefore rounds the value, and leaves the result in
		// the low bits.
		return sign | uint16(math.Float32bits(math.Float32frombits(magnitude)+0.5))
	case magnitude < overflow16:
		return sign | roundOff(magnitude-rebias16, 13)
	case magnitude <= infinity32:
		return sign | 0x7c00
	default:
		return sign | 0x7e00 | uint16(magnitude>>13)&0x03ff
	}
}

func roundToBFloat16(x uint32) uint16 {
	if x&^sign32 > infinity32 {
		return uint16((x | quietNaN32) >> 16)
	}
	return roundOff(x, 16)
}

// roundOff drops n bits, rounding to nearest even. A carry runs into the
// exponent, as it should.
func roundOff(x uint32, n int) uint16 {
	return uint16((x + (1<<(n-1) - 1) + x>>n&1) >> n)
}
