package cast

// A block of the K types holds 256 elements in groups of 16 or 32. Each group has a
// small integer scale, and in some types a minimum. The block's float16s multiply those.

func decodeQ2K(out []float32, b []byte) {
	d, dMinimum := half(b[80:]), half(b[82:])
	for group, both := range b[:16] {
		scale, minimum := d*float32(both&15), float32(dMinimum*float32(both>>4))
		codes, shift := twoBitCodes(b[16:], 16*group)
		for i, code := range codes[:16] {
			out[16*group+i] = float32(scale*float32(code>>shift&3)) - minimum
		}
	}
}

func decodeQ3K(out []float32, b []byte) {
	d, lowScales, highScales := half(b[108:]), b[96:104], b[104:108]
	for group := range 16 {
		low, high := lowScales[group%8]>>(group/8*4)&15, highScales[group%4]>>(group/4*2)&3
		scale := d * float32(int(high<<4|low)-32)
		codes, shift := twoBitCodes(b[32:], 16*group)
		thirdBits, bit := b[group%2*16:][:16], uint(group/2)
		for i, code := range codes[:16] {
			out[16*group+i] = scale * float32(int(thirdBits[i]>>bit&1<<2|code>>shift&3)-4)
		}
	}
}

// sixBitScales returns the scales and minimums of a block of q4_k or q5_k, with a byte
// for each group. The first four of each are stored whole. The others have their low
// bits in the last four bytes, and their high bits above the first four.
func sixBitScales(b []byte) (scales, minimums uint64) {
	const lowSix, lowFour, highTwo = 0x3f3f3f3f, 0x0f0f0f0f, 0x30303030
	s, m, rest := le.Uint32(b[4:]), le.Uint32(b[8:]), le.Uint32(b[12:])
	return uint64(s&lowSix) | uint64(rest&lowFour|s>>2&highTwo)<<32,
		uint64(m&lowSix) | uint64(rest>>4&lowFour|m>>2&highTwo)<<32
}

var noFifthBits [32]byte

func decodeQ4K(out []float32, b []byte) { withSixBitScales(out, b, noFifthBits[:], b[16:]) }

func decodeQ5K(out []float32, b []byte) { withSixBitScales(out, b, b[16:48], b[48:]) }

func withSixBitScales(out []float32, head, fifthBits, codes []byte) {
	d, dMinimum := half(head), half(head[2:])
	scales, minimums := sixBitScales(head)
	for group := range uint(8) {
		scale, minimum := d*float32(byte(scales>>(8*group))), float32(dMinimum*float32(byte(minimums>>(8*group))))
		shift := group % 2 * 4
		for i, code := range codes[group/2*32:][:32] {
			out[i] = float32(scale*float32(fifthBits[i]>>group&1<<4|code>>shift&15)) - minimum
		}
		out = out[32:]
	}
}

func decodeQ6K(out []float32, b []byte) {
	d := half(b[208:])
	for group, s := range b[192:208] {
		scale := d * float32(int8(s))
		low, lowShift := b[group/8*64+group%4*16:][:16], uint(group)/4%2*4
		high, highShift := twoBitCodes(b[128:], 16*group)
		for i, code := range low {
			out[16*group+i] = scale * float32(int(high[i]>>highShift&3<<4|code>>lowShift&15)-32)
		}
	}
}
