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
	joined []byte
	floats [2 * blockElements]float64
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
		x, y := w.a.decode(typeA, blockA), w.b.decode(typeB, blockB)
		if x.fitsFloat64() && y.fitsFloat64() {
			r.noteFloats(first, x.floats, y.floats, w.tolerance)
			continue
		}
		for i := range end - first {
			r.note(first+i, x.at(i), y.at(i), w.tolerance)
		}
	}
	if r.Largest != 0 {
		r.A, r.B = w.a.text(typeA, a[int(r.At)*sizeA:][:sizeA]), w.b.text(typeB, b[int(r.At)*sizeB:][:sizeB])
	}
	return r
}

func (r *Result) note(position int, a, b number, t Tolerance) {
	apart := distance(a, b)
	if !t.accepts(apart, b) {
		r.Beyond++
	}
	if Order(apart, r.Largest) > 0 {
		r.Largest, r.At = apart, int64(position)
	}
}

// noteFloats is note for many elements. It is quick for a finite difference that is no new record.
func (r *Result) noteFloats(first int, a, b []float64, t Tolerance) {
	var record float64
	var beyond int64
	for i, x := range a {
		y := b[i]
		if apart := math.Abs(x - y); !(apart <= record) {
			r.note(first+i, number{high: x}, number{high: y}, t)
			if record = r.Largest; !(record <= math.MaxFloat64) {
				record = math.MaxFloat64
			}
		} else if apart > t.Absolute+t.Relative*math.Abs(y) {
			beyond++
		}
	}
	r.Beyond += beyond
}

// block is up to blockElements elements. floats has their values, or their parts if they are complex.
type block struct {
	dtype  format.DType
	stored []byte
	floats []float64
}

// decode returns a block that is valid until the next call.
func (d *side) decode(dtype format.DType, elements []byte) block {
	part, _ := cast.Parts(dtype)
	floats := d.floats[:len(elements)/int(part.Size())]
	widen, _ := cast.Between(part, format.Float64) // any real type can be
	widen(cast.Bytes(floats), elements)
	return block{dtype, elements, floats}
}

func (b block) fitsFloat64() bool {
	return b.dtype != format.Int64 && b.dtype != format.Uint64 && b.dtype.Kind() != format.KindComplex
}

func (b block) at(i int) number {
	switch {
	case b.fitsFloat64():
		return number{high: b.floats[i]}
	case b.dtype.Kind() == format.KindComplex:
		return number{high: b.floats[2*i], imaginary: b.floats[2*i+1]}
	}
	return integer(binary.LittleEndian.Uint64(b.stored[8*i:]), b.dtype == format.Int64)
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
	switch n := d.decode(dtype, element).at(0); dtype.Kind() {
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
