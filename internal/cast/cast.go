// Package cast converts runs of little-endian elements from one type to another.
//
// Results are those of NumPy and ml_dtypes: rounded to nearest even, with
// infinity on overflow. A NaN stays a NaN, but its payload may change. The one
// difference is that float64 is rounded to bfloat16 once, not twice. A
// quantized GGUF type is first decoded to float32, as by gguf.quants.dequantize.
//
// Memory need not be aligned. It may be a mapped file: a conversion starts no
// goroutine, so the caller's debug.SetPanicOnFault covers every access.
package cast

import (
	"fmt"
	"sync"

	"ndfs/format"
)

// Func converts all the elements of src into dst, which has room for as many. For a
// packed type, src holds whole blocks.
type Func func(dst, src []byte)

// Between returns the conversion from one type to another. from must not be
// complex or a string, and to must be float16, bfloat16, float32 or float64.
func Between(from, to format.DType) (Func, error) {
	return fastest.between(from, to)
}

func (k *kernels) between(from, to format.DType) (Func, error) {
	switch {
	case to != format.Float16 && to != format.BFloat16 && to != format.Float32 && to != format.Float64:
		return nil, fmt.Errorf("cannot cast to %s, only to float16, bfloat16, float32 and float64", to)
	case from.Kind() == format.KindComplex:
		return nil, fmt.Errorf("cannot cast %s to %s, because that would lose the imaginary parts; read it without a cast", from, to)
	case from.Kind() == format.KindString:
		return nil, fmt.Errorf("cannot cast strings to %s; read them as .npy, without a cast", to)
	case from.Kind() == format.KindPacked && k.toFloat32(from) == nil:
		return nil, fmt.Errorf("cannot cast %s, which ndfs cannot decode; without a cast it reads as its stored bytes", from)
	case from == to:
		return func(dst, src []byte) { copy(dst, src) }, nil
	case to == format.Float32:
		return k.toFloat32(from), nil
	case to == format.Float64 && (from.Kind() == format.KindInt || from.Kind() == format.KindUint):
		return integersTo[float64](from), nil
	}
	last := k.fromFloat32(to)
	switch from {
	case format.Float32:
		return last, nil
	case format.Float64:
		return throughFloat32(from, to, float64ToOddFloat32, last), nil
	default:
		return throughFloat32(from, to, k.toFloat32(from), last), nil
	}
}

// toFloat32 returns nil for a packed type that cannot be decoded.
func (k *kernels) toFloat32(from format.DType) Func {
	switch {
	case narrowTypes[from.String()] != nil:
		return unpack(narrowTypes[from.String()])
	case k.fromBlocks[from.String()] != nil:
		return k.fromBlocks[from.String()]
	case blockDecoders[from.String()] != nil:
		return blockDecoders[from.String()].eachBlock(from)
	case from.Kind() == format.KindPacked:
		return nil
	case from == format.Float16:
		return k.fromFloat16
	case from == format.BFloat16:
		return k.fromBFloat16
	case from == format.Float64:
		return numbers[float64, float32]
	case from == format.Bool || from.Kind() == format.KindFloat:
		return byteTables()[from].convert
	default:
		return integersTo[float32](from)
	}
}

func (k *kernels) fromFloat32(to format.DType) Func {
	switch to {
	case format.Float16:
		return k.toFloat16
	case format.BFloat16:
		return k.toBFloat16
	default:
		return k.toFloat64
	}
}

const blockElements = 2048

var blocks = sync.Pool{New: func() any { return new([4 * blockElements]byte) }}

// throughFloat32 chains two conversions. It works in blocks that fit in the L1
// cache.
func throughFloat32(from, to format.DType, first, second Func) Func {
	perItem, _ := from.Block()
	fromSize, wideSize, toSize := int(from.Size()), int(4*perItem), int(to.Size()*perItem)
	return func(dst, src []byte) {
		block := blocks.Get().(*[4 * blockElements]byte)
		defer blocks.Put(block)
		for len(src) > 0 {
			n := min(len(src)/fromSize, len(block)/wideSize)
			first(block[:n*wideSize], src[:n*fromSize])
			second(dst[:n*toSize], block[:n*wideSize])
			dst, src = dst[n*toSize:], src[n*fromSize:]
		}
	}
}

// Parts returns the real type that an element is made of, and how many of those it has.
func Parts(dtype format.DType) (format.DType, int) {
	switch dtype {
	case format.Complex32:
		return format.Float16, 2
	case format.Complex64:
		return format.Float32, 2
	case format.Complex128:
		return format.Float64, 2
	}
	return dtype, 1
}

// Swap returns the conversion of a type from big-endian to little-endian.
func Swap(dtype format.DType) Func {
	size := dtype.Size()
	if dtype.Kind() == format.KindComplex {
		size /= 2
	}
	switch size {
	case 2:
		return swap16
	case 4:
		return swap32
	case 8:
		return swap64
	default:
		return func(dst, src []byte) { copy(dst, src) }
	}
}
