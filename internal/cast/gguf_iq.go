package cast

import (
	"math"
	"math/bits"
)

// A block of these types holds 256 elements in 32 groups of eight. A group is a point of
// the type's grid, or two points of four elements, times a scale.

// The values that a grid's coordinates stand for.
var (
	iq2Levels    = [4]float32{8, 25, 43}
	iq3XXSLevels = [8]float32{4, 12, 20, 28, 36, 44, 52, 62}
	iq3SLevels   = [8]float32{1, 3, 5, 7, 9, 11, 13, 15}
)

// withParity returns eight signs, given the low seven. An even number are negative.
func withParity(signs uint32) byte {
	seven := byte(signs) & 0x7f
	return seven | byte(bits.OnesCount8(seven))<<7
}

// signed negates x if the lowest bit of signs is set.
func signed(x float32, signs byte) float32 {
	return math.Float32frombits(math.Float32bits(x) ^ uint32(signs)<<31)
}

func iq2Group(out []float32, point uint16, signs byte, d float32, scaleCode int) {
	scale := d * (0.5 + float32(scaleCode)) * 0.25
	for i := range out[:8] {
		out[i] = signed(scale*iq2Levels[point&3], signs)
		point, signs = point>>2, signs>>1
	}
}

func decodeIQ2XXS(out []float32, b []byte) {
	d := half(b)
	for group := range 32 {
		four := b[2+group/4*8:]
		shared := le.Uint32(four[4:])
		iq2Group(out[8*group:], iq2XXSGrid[four[group%4]], withParity(shared>>(group%4*7)), d, int(shared>>28))
	}
}

func decodeIQ2XS(out []float32, b []byte) {
	d, scales := half(b), b[66:]
	for group := range 32 {
		code := uint32(le.Uint16(b[2+2*group:]))
		iq2Group(out[8*group:], iq2XSGrid[code&511], withParity(code>>9), d, field(scales, group/2, 4))
	}
}

func decodeIQ2S(out []float32, b []byte) {
	d, signs, high, scales := half(b), b[34:66], b[66:74], b[74:]
	for group, low := range b[2:34] {
		iq2Group(out[8*group:], iq2SGrid[field(high, group, 2)<<8|int(low)], signs[group], d, field(scales, group/2, 4))
	}
}

func iq3Group(out []float32, first, second uint16, signs byte, scale float32, levels *[8]float32) {
	point := uint32(first) | uint32(second)<<16
	for i := range out[:8] {
		out[i] = signed(scale*levels[point&7], signs)
		point, signs = point>>4, signs>>1
	}
}

func decodeIQ3XXS(out []float32, b []byte) {
	d := half(b)
	for group := range 32 {
		codes, shared := b[2+2*group:], le.Uint32(b[66+group/4*4:])
		scale := d * (0.5 + float32(shared>>28)) * 0.5
		iq3Group(out[8*group:], iq3XXSGrid[codes[0]], iq3XXSGrid[codes[1]], withParity(shared>>(group%4*7)), scale, &iq3XXSLevels)
	}
}

func decodeIQ3S(out []float32, b []byte) {
	d, low, high, scales := half(b), b[2:66], b[66:74], b[106:]
	point := func(i int) uint16 { return iq3SGrid[field(high, i, 1)<<8|int(low[i])] }
	for group, signs := range b[74:106] {
		scale := d * float32(2*field(scales, group/4, 4)+1)
		iq3Group(out[8*group:], point(2*group), point(2*group+1), signs, scale, &iq3SLevels)
	}
}

// iq1Levels are -1, 0 and 1, moved an eighth up or down.
var iq1Levels = [2][4]float32{{-0.875, 0.125, 1.125}, {-1.125, -0.125, 0.875}}

func iq1Group(out []float32, point uint16, down int, d float32, scaleCode int) {
	scale, levels := d*float32(2*scaleCode+1), &iq1Levels[down]
	for i := range out[:8] {
		out[i] = scale * levels[point&3]
		point >>= 2
	}
}

func decodeIQ1S(out []float32, b []byte) {
	d := half(b)
	for group, low := range b[2:34] {
		shared := int(le.Uint16(b[34+group/4*2:]))
		iq1Group(out[8*group:], iq1Grid[shared>>(group%4*3)&7<<8|int(low)], shared>>15, d, shared>>12&7)
	}
}

func decodeIQ1M(out []float32, b []byte) {
	// The block's float16 is spread over the top four bits of four words.
	scales := b[48:]
	d := half([]byte{scales[1]>>4 | scales[3]&0xf0, scales[5]>>4 | scales[7]&0xf0})
	for group, low := range b[:32] {
		high, shared := field(b[32:], group, 4), int(le.Uint16(scales[group/8*2:]))
		iq1Group(out[8*group:], iq1Grid[high&7<<8|int(low)], high>>3, d, shared>>(group/2%4*3)&7)
	}
}
