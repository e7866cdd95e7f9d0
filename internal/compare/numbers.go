package compare

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"

	"ndfs/format"
	"ndfs/internal/cast"
)

// blockElements are decoded at a time, so that they stay in the processor's cache.
const blockElements = 1024

// side holds one tensor's part of a step.
type side struct {
	joined  []byte
	wide    [2 * 8 * blockElements]byte
	numbers [blockElements]number
}

// number holds any element exactly. Its real part is high + low, where low is 0 except
// for an integer that float64 would round.
type number struct{ high, low, imaginary float64 }

func (n number) isNaN() bool { return math.IsNaN(n.high) || math.IsNaN(n.imaginary) }

// distance returns |a - b|, which is 0 for two NaNs and for equal infinities.
func distance(a, b number) float64 {
	if a.isNaN() || b.isNaN() {
		if a.isNaN() == b.isNaN() {
			return 0
		}
		return math.NaN()
	}
	apart := math.Abs(minus(a.high, b.high) + (a.low - b.low))
	if a.imaginary == b.imaginary {
		return apart
	}
	return math.Hypot(apart, a.imaginary-b.imaginary)
}

func minus(a, b float64) float64 {
	if a == b {
		return 0
	}
	return a - b
}

func (t Tolerance) accepts(apart float64, b number) bool {
	if b.imaginary != 0 {
		b.high = math.Hypot(b.high, b.imaginary)
	}
	return apart <= math.MaxFloat64 && (apart <= t.Absolute || apart <= t.Absolute+t.Relative*math.Abs(b.high))
}

// differences compares runs of as many elements.
func (w *worker) differences(typeA, typeB format.DType, a, b []byte) (r Result) {
	sizeA, sizeB := int(typeA.Size()), int(typeB.Size())
	for first, total := 0, len(a)/sizeA; first < total; first += blockElements {
		end := min(first+blockElements, total)
		blockA, blockB := a[first*sizeA:end*sizeA], b[first*sizeB:end*sizeB]
		if typeA == typeB && bytes.Equal(blockA, blockB) {
			continue
		}
		others := w.b.decode(typeB, blockB)
		for i, x := range w.a.decode(typeA, blockA) {
			y := others[i]
			apart := math.Abs((x.high - y.high) + (x.low - y.low))
			if math.IsNaN(apart) || x.imaginary != y.imaginary {
				apart = distance(x, y)
			}
			if apart == 0 {
				continue
			}
			if !w.tolerance.accepts(apart, y) {
				r.Beyond++
			}
			if !(apart <= r.Largest) && !math.IsNaN(r.Largest) {
				r.Largest, r.At = apart, int64(first+i)
			}
		}
	}
	if r.Largest != 0 {
		r.A, r.B = w.a.text(typeA, a[int(r.At)*sizeA:][:sizeA]), w.b.text(typeB, b[int(r.At)*sizeB:][:sizeB])
	}
	return r
}

// decode returns up to blockElements numbers, which are valid until the next call.
func (d *side) decode(dtype format.DType, elements []byte) []number {
	numbers := d.numbers[:len(elements)/int(dtype.Size())]
	if dtype == format.Int64 || dtype == format.Uint64 {
		for i := range numbers {
			numbers[i] = integer(binary.LittleEndian.Uint64(elements[8*i:]), dtype == format.Int64)
		}
		return numbers
	}
	part, parts := cast.Parts(dtype)
	widen, _ := cast.Between(part, format.Float64) // any real type can be
	widen(d.wide[:8*parts*len(numbers)], elements)
	for i := range numbers {
		numbers[i] = number{high: math.Float64frombits(binary.LittleEndian.Uint64(d.wide[8*parts*i:]))}
		if parts == 2 {
			numbers[i].imaginary = math.Float64frombits(binary.LittleEndian.Uint64(d.wide[16*i+8:]))
		}
	}
	return numbers
}

func integer(bits uint64, signed bool) number {
	sign := 1.0
	if signed && int64(bits) < 0 {
		sign, bits = -1, -bits
	}
	var low uint64
	if bits > 1<<53 {
		low = bits % (1 << (64 - 53))
	}
	return number{high: sign * float64(bits-low), low: sign * float64(low)}
}

// text spells one element, with as many digits as tell it from its neighbours.
func (d *side) text(dtype format.DType, element []byte) string {
	bits := 32
	if part, _ := cast.Parts(dtype); part == format.Float64 {
		bits = 64
	}
	switch n := d.decode(dtype, element)[0]; dtype.Kind() {
	case format.KindBool:
		return strconv.FormatBool(n.high != 0)
	case format.KindInt:
		return strconv.FormatInt(cast.Int(element), 10)
	case format.KindUint:
		return strconv.FormatUint(cast.Uint(element), 10)
	case format.KindComplex:
		return strconv.FormatComplex(complex(n.high, n.imaginary), 'g', -1, 2*bits)
	default:
		return strconv.FormatFloat(n.high, 'g', -1, bits)
	}
}
