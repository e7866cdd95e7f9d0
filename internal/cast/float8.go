package cast

import (
	"math"
	"sync"

	"ndfs/format"
)

// byteTable holds the value of each bit pattern of a one-byte type.
type byteTable [256]float32

func (t *byteTable) convert(dst, src []byte) {
	out := elements[float32](dst)[:len(src)]
	for i, x := range src {
		out[i] = t[x]
	}
}

var byteTables = sync.OnceValue(func() map[format.DType]*byteTable {
	nan, inf := math.NaN(), math.Inf(1)
	return map[format.DType]*byteTable{
		format.Bool:           tabulate(func(x int) float64 { return float64(min(x, 1)) }, nil),
		format.Float8E4M3FN:   tabulate(float8(3, 7), map[int]float64{0x7f: nan, 0xff: nan}),
		format.Float8E4M3FNUZ: tabulate(float8(3, 8), map[int]float64{0x80: nan}),
		format.Float8E5M2FNUZ: tabulate(float8(2, 16), map[int]float64{0x80: nan}),
		format.Float8E8M0FNU:  tabulate(func(x int) float64 { return math.Ldexp(1, x-127) }, map[int]float64{0xff: nan}),
		format.Float8E5M2: tabulate(float8(2, 15), map[int]float64{
			0x7c: inf, 0x7d: nan, 0x7e: nan, 0x7f: nan,
			0xfc: -inf, 0xfd: nan, 0xfe: nan, 0xff: nan,
		}),
	}
})

func tabulate(value func(x int) float64, exceptions map[int]float64) *byteTable {
	var table byteTable
	for x := range table {
		table[x] = float32(value(x))
	}
	for x, special := range exceptions {
		table[x] = float32(special)
	}
	return &table
}

// float8 decodes a signed type as if all its bit patterns were finite.
func float8(fractionBits, bias int) func(x int) float64 {
	return func(x int) float64 {
		exponent, significand := x&0x7f>>fractionBits, x&(1<<fractionBits-1)
		if exponent > 0 {
			significand += 1 << fractionBits
		}
		magnitude := math.Ldexp(float64(significand), max(exponent, 1)-bias-fractionBits)
		if x&0x80 != 0 {
			return -magnitude
		}
		return magnitude
	}
}
