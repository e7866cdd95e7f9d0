package cast

import "golang.org/x/sys/cpu"

// vectorElements is how many elements a round of each assembly loop converts.
const vectorElements = 16

func init() {
	if cpu.X86.HasAVX2 && cpu.X86.HasF16C {
		fastest = kernels{
			fromFloat16:  vectorized(fromFloat16AVX2, portable.fromFloat16, 2, 4),
			fromBFloat16: vectorized(fromBFloat16AVX2, portable.fromBFloat16, 2, 4),
			toFloat16:    vectorized(toFloat16AVX2, portable.toFloat16, 4, 2),
			toBFloat16:   vectorized(toBFloat16AVX2, portable.toBFloat16, 4, 2),
			toFloat64:    vectorized(toFloat64AVX2, portable.toFloat64, 4, 8),
			fromBlocks:   map[string]Func{"q8_0": inBlocks(fromQ80AVX2, 34, 32), "q4_k": inBlocks(fromQ4KAVX2, 144, 256)},
		}
	}
}

// vectorized runs loop over the whole vectors, and rest over the remaining
// elements.
func vectorized(loop func(dst, src *byte, rounds int), rest Func, srcSize, dstSize int) Func {
	return func(dst, src []byte) {
		rounds := len(src) / (srcSize * vectorElements)
		done := rounds * vectorElements
		dstRest, srcRest := dst[done*dstSize:], src[done*srcSize:] // checks the bounds for loop
		if rounds > 0 {
			loop(&dst[0], &src[0], rounds)
		}
		rest(dstRest, srcRest)
	}
}

// inBlocks runs a loop that decodes one block a round.
func inBlocks(loop func(dst, src *byte, rounds int), blockBytes, blockLength int) Func {
	return func(dst, src []byte) {
		if rounds := len(src) / blockBytes; rounds > 0 {
			_ = dst[4*blockLength*rounds-1]
			loop(&dst[0], &src[0], rounds)
		}
	}
}

//go:noescape
func fromQ80AVX2(dst, src *byte, rounds int)

//go:noescape
func fromQ4KAVX2(dst, src *byte, rounds int)

//go:noescape
func fromFloat16AVX2(dst, src *byte, rounds int)

//go:noescape
func fromBFloat16AVX2(dst, src *byte, rounds int)

//go:noescape
func toFloat16AVX2(dst, src *byte, rounds int)

//go:noescape
func toBFloat16AVX2(dst, src *byte, rounds int)

//go:noescape
func toFloat64AVX2(dst, src *byte, rounds int)
