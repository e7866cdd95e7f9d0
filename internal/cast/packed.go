package cast

import (
	"math"
	"math/bits"
)

// narrowTypes holds the value of each code of the types that are narrower than a byte.
var narrowTypes = map[string][]float32{
	"int4":          {0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1},
	"uint4":         {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
	"int2":          {0, 1, -2, -1},
	"uint2":         {0, 1, 2, 3},
	"float4_e2m1fn": {0, 0.5, 1, 1.5, 2, 3, 4, 6, math.Float32frombits(sign32), -0.5, -1, -1.5, -2, -3, -4, -6},
}

// unpack returns the conversion of bytes that hold several codes each, lowest first.
func unpack(values []float32) Func {
	mask := byte(len(values) - 1)
	width := bits.Len8(mask)
	perByte := 8 / width
	return func(dst, src []byte) {
		out := elements[float32](dst)
		for i, codes := range src {
			for j := range perByte {
				out[i*perByte+j] = values[codes&mask]
				codes >>= width
			}
		}
	}
}
