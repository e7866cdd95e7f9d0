package cast

import (
	"encoding/binary"
	"math"

	"ndfs/format"
)

// A blockDecoder writes the values of one block of a quantized GGUF type.
//
// The results are those of gguf.quants.dequantize to the last bit, so products are
// grouped as they are there. A product that is then added to is written float32(x*y),
// which keeps the compiler from fusing the two steps and rounding only once.
type blockDecoder func(out []float32, block []byte)

var blockDecoders = map[string]blockDecoder{
	"q4_0": decodeQ40, "q4_1": decodeQ41, "q5_0": decodeQ50, "q5_1": decodeQ51, "q8_0": decodeQ80,
	"q2_k": decodeQ2K, "q3_k": decodeQ3K, "q4_k": decodeQ4K, "q5_k": decodeQ5K, "q6_k": decodeQ6K,
	"iq1_s": decodeIQ1S, "iq1_m": decodeIQ1M,
	"iq2_xxs": decodeIQ2XXS, "iq2_xs": decodeIQ2XS, "iq2_s": decodeIQ2S,
	"iq3_xxs": decodeIQ3XXS, "iq3_s": decodeIQ3S,
	"iq4_nl": decodeIQ4NL, "iq4_xs": decodeIQ4XS,
	"tq1_0": decodeTQ10, "tq2_0": decodeTQ20,
	"mxfp4": decodeMXFP4, "nvfp4": decodeNVFP4,
}

func (decode blockDecoder) eachBlock(dtype format.DType) Func {
	count, size := dtype.Block()
	return func(dst, src []byte) {
		for out := elements[float32](dst); len(src) > 0; out, src = out[count:], src[size:] {
			decode(out[:count], src[:size])
		}
	}
}

var le = binary.LittleEndian

// half returns the float16 at the start of b.
func half(b []byte) float32 { return math.Float32frombits(widenFloat16(le.Uint16(b))) }

// field returns number i of the fields of the given width that b holds, lowest first.
func field(b []byte, i, width int) int { return int(b[i*width/8]) >> (i * width % 8) & (1<<width - 1) }

// The values of four-bit codes.
var (
	centred   = [16]float32{-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7}
	nonLinear = [16]float32{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
	// twiceE2M1 goes with a halved scale. Unlike float4_e2m1fn, it has no negative zero.
	twiceE2M1 = [16]float32{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}
)

// nibbles decodes the low halves of all the bytes, and then the high halves.
func nibbles(out []float32, codes []byte, scale float32, values *[16]float32) {
	low, high := out[:len(codes)], out[len(codes):][:len(codes)]
	for i, code := range codes {
		low[i], high[i] = scale*values[code&15], scale*values[code>>4]
	}
}

func decodeQ40(out []float32, b []byte) { nibbles(out, b[2:], half(b), &centred) }

func decodeQ41(out []float32, b []byte) { withMinimum(out, b, 0, b[4:]) }

func decodeQ51(out []float32, b []byte) { withMinimum(out, b, le.Uint32(b[4:]), b[8:]) }

func withMinimum(out []float32, head []byte, fifthBits uint32, codes []byte) {
	scale, minimum := half(head), half(head[2:])
	for i, code := range codes {
		low, high := fiveBits(code, fifthBits>>i)
		out[i], out[16+i] = float32(scale*float32(low))+minimum, float32(scale*float32(high))+minimum
	}
}

func decodeQ50(out []float32, b []byte) {
	scale, fifthBits := half(b), le.Uint32(b[2:])
	for i, code := range b[6:] {
		low, high := fiveBits(code, fifthBits>>i)
		out[i], out[16+i] = scale*float32(low-16), scale*float32(high-16)
	}
}

// fiveBits puts bits 0 and 16 of fifthBits on top of the two halves of code.
func fiveBits(code byte, fifthBits uint32) (low, high int) {
	return int(code&15) | int(fifthBits&1)<<4, int(code>>4) | int(fifthBits>>16&1)<<4
}

func decodeQ80(out []float32, b []byte) {
	scale := half(b)
	for i, code := range b[2:] {
		out[i] = scale * float32(int8(code))
	}
}

func decodeIQ4NL(out []float32, b []byte) { nibbles(out, b[2:], half(b), &nonLinear) }

func decodeIQ4XS(out []float32, b []byte) {
	d, highScales, lowScales, codes := half(b), b[2:4], b[4:8], b[8:]
	for group := range 8 {
		scale := field(highScales, group, 2)<<4 | field(lowScales, group, 4)
		nibbles(out[32*group:], codes[16*group:][:16], d*float32(scale-32), &nonLinear)
	}
}

func decodeMXFP4(out []float32, b []byte) {
	nibbles(out, b[1:], float32(math.Ldexp(1, int(b[0])-128)), &twiceE2M1)
}

func decodeNVFP4(out []float32, b []byte) {
	e4m3 := float8(3, 7)
	for group, code := range b[:4] {
		var scale float32
		if code != 0x7f { // the NaN of this type counts as zero
			scale = float32(e4m3(int(code&0x7f)) / 2)
		}
		nibbles(out[16*group:], b[4+8*group:][:8], scale, &twiceE2M1)
	}
}

// decodeTQ10 reads each byte as a fraction of 256, whose digits in base 3 are the codes.
func decodeTQ10(out []float32, b []byte) {
	scale := half(b[52:])
	for _, run := range [...]struct{ start, end, digits int }{{0, 32, 5}, {32, 48, 5}, {48, 52, 4}} {
		codes, power := b[run.start:run.end], byte(1)
		for range run.digits {
			for i, code := range codes {
				out[i] = scale * float32(int(code*power)*3>>8-1)
			}
			out, power = out[len(codes):], 3*power
		}
	}
}

func decodeTQ20(out []float32, b []byte) {
	scale := half(b[64:])
	for group := range 8 {
		codes, shift := twoBitCodes(b, 32*group)
		for i, code := range codes[:32] {
			out[32*group+i] = scale * float32(int(code>>shift&3)-1)
		}
	}
}

// twoBitCodes returns where the codes from an element on are. Each run of 32 bytes
// holds 128 elements: the first 32 in its lowest bits, and so on.
func twoBitCodes(codes []byte, element int) (from []byte, shift uint) {
	return codes[element/128*32+element%32:], uint(element) / 32 % 4 * 2
}
