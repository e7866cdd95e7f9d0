package inspect

import (
	"context"
	"math"
	"slices"
	"strconv"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/view"
)

// Statistics counts all elements, and describes the finite ones. Std is the
// standard deviation of the population, as numpy.std gives it.
type Statistics struct {
	Count int64  `json:"count"`
	NaN   int64  `json:"nan"`
	Inf   int64  `json:"inf"`
	Min   Number `json:"min"`
	Max   Number `json:"max"`
	Mean  Number `json:"mean"`
	Std   Number `json:"std"`
	// FirstNaN is an index, and nil if NaN is 0.
	FirstNaN []int64 `json:"first_nan,omitzero"`
}

// sample is the elements of a tensor, in no particular order. The implicit zeros
// of a sparse tensor are only counted, because there may be too many to read.
type sample struct {
	Tensor // the elements that must be read
	floats
	zeros int64 // the number of implicit zeros
	whole Tensor
}

// storedValues returns the @values of a sparse tensor if each is an element of its own.
// Otherwise it returns the tensor's view, and false.
func storedValues(ctx context.Context, t Tensor) (view.View, bool, error) {
	stored, notSparse := t.View.Apply("values")
	if notSparse == nil && stored.Bytes() <= t.View.Bytes() {
		if repeats, err := t.View.MayRepeat(ctx, t.Locate); !repeats || err != nil {
			return stored, true, err
		}
	}
	return t.View, false, nil
}

func openSample(ctx context.Context, t Tensor, progress func(fraction float64)) (s sample, err error) {
	stored, _, err := storedValues(ctx, t)
	if err != nil {
		return s, err
	}
	s.whole, s.zeros = t, (t.View.Bytes()-stored.Bytes())/stored.DType().Size()
	t.View = stored.InStoredOrder()
	s.Tensor = t
	s.floats, err = openFloats(t.View, t.Locate, progress)
	return s, err
}

func (s sample) statistics(ctx context.Context) (*Statistics, moments, error) {
	m := moments{finite: s.zeros}
	if err := reduce(ctx, s.floats, momentsOf, m.merge); err != nil {
		return nil, m, err
	}
	stats := &Statistics{Count: s.count() + s.zeros, NaN: m.nan, Inf: m.inf}
	if m.nan > 0 {
		var err error
		if stats.FirstNaN, err = firstNaN(ctx, s.whole); err != nil {
			return nil, m, err
		}
	}
	if m.finite == 0 {
		return stats, m, nil
	}
	dtype := s.View.DType()
	stats.Min, stats.Max = float(m.min, dtype), float(m.max, dtype)
	stats.Mean, stats.Std = float(m.mean, format.Float64), float(m.std, format.Float64)
	if isInteger(dtype) && m.magnitude() >= exactIntegers {
		if err := s.exactExtremes(ctx, stats); err != nil {
			return nil, m, err
		}
	}
	return stats, m, nil
}

// exactIntegers is the magnitude above which float64 cannot hold every integer.
const exactIntegers = 1 << 53

// exactExtremes sets Min and Max for 64-bit integers, by reading them again.
func (s sample) exactExtremes(ctx context.Context, stats *Statistics) error {
	raw, err := s.View.Open(view.Raw, s.Locate)
	if err != nil {
		return err
	}
	// Adding the bias puts signed numbers in the order of unsigned ones.
	bias, text := uint64(0), func(x uint64) string { return strconv.FormatUint(x, 10) }
	if s.View.DType() == format.Int64 {
		bias, text = 1<<63, func(x uint64) string { return strconv.FormatInt(int64(x), 10) }
	}
	low, high := uint64(math.MaxUint64), uint64(0)
	if s.zeros > 0 {
		low, high = bias, bias
	}
	err = floats{raw, func(float64) {}}.inOrder(ctx, func(undecoded []float64) {
		for item := range slices.Chunk(cast.Bytes(undecoded), 8) {
			x := cast.Uint(item) + bias
			low, high = min(low, x), max(high, x)
		}
	})
	stats.Min, stats.Max = Number(text(low-bias)), Number(text(high-bias))
	return err
}

// moments summarizes some values. It keeps the mean and the standard deviation
// instead of sums, which could overflow. The zero value is the summary of no
// values.
type moments struct {
	finite, nan, inf    int64
	min, max, mean, std float64
}

func (m moments) magnitude() float64 { return max(-m.min, m.max) }

func (m *moments) merge(other moments) {
	a, b := *m, other
	switch total := float64(a.finite + b.finite); {
	case a.finite == 0:
		*m = b
	case b.finite > 0:
		if a.finite < b.finite {
			a, b = b, a // adjusting the larger set's mean is more accurate, and cannot overflow
		}
		fractionA, fractionB := float64(a.finite)/total, float64(b.finite)/total
		halfGap := b.mean/2 - a.mean/2
		within := math.Hypot(math.Sqrt(fractionA)*a.std, math.Sqrt(fractionB)*b.std)
		m.min, m.max = min(a.min, b.min), max(a.max, b.max)
		m.mean = a.mean + halfGap*(2*fractionB)
		m.std = math.Hypot(within, halfGap*(2*math.Sqrt(fractionA*fractionB)))
	}
	m.finite, m.nan, m.inf = a.finite+b.finite, a.nan+b.nan, a.inf+b.inf
}

// blockElements is small enough that a block stays in the L1 cache for a second
// pass, and that a simple sum of it has little rounding error.
const blockElements = 2048

// momentsOf summarizes values, and may overwrite them.
func momentsOf(values []float64) (m moments) {
	for block := range slices.Chunk(values, blockElements) {
		m.merge(blockMoments(block))
	}
	return m
}

func blockMoments(values []float64) (m moments) {
	var sum float64
	m.min, m.max, sum = extremesAndSum(values)
	if math.IsNaN(sum) || math.IsInf(sum, 0) {
		if values = m.keepFinite(values); len(values) == 0 {
			return moments{nan: m.nan, inf: m.inf}
		}
		m.min, m.max, sum = extremesAndSum(values)
	}
	m.finite = int64(len(values))
	if m.min == m.max {
		m.mean = m.min
		return m
	}
	scale := 1.0
	if size := m.magnitude(); size > 1e100 || size < 1e-100 { // a square could overflow or underflow
		scale = scaleToUnit(size)
		for i := range values {
			values[i] *= scale
		}
		_, _, sum = extremesAndSum(values)
	}
	mean := sum / float64(m.finite)
	m.mean, m.std = mean/scale, math.Sqrt(squaresAbout(values, mean)/float64(m.finite))/scale
	return m
}

// scaleToUnit returns a power of two that brings size near to 1.
func scaleToUnit(size float64) float64 {
	_, exponent := math.Frexp(size)
	return math.Ldexp(1, -min(max(exponent, -1000), 1000))
}

// keepFinite counts the values that are not finite, and returns the others.
func (m *moments) keepFinite(values []float64) []float64 {
	kept := values[:0]
	for _, x := range values {
		switch {
		case math.IsNaN(x):
			m.nan++
		case math.IsInf(x, 0):
			m.inf++
		default:
			kept = append(kept, x)
		}
	}
	return kept
}

// The next two functions keep four sums, so that the processor can run their
// additions in parallel.

func extremesAndSum(values []float64) (low, high, sum float64) {
	low, high = values[0], values[0]
	var s1, s2, s3 float64
	for _, x := range values {
		if x < low {
			low = x
		}
		if x > high {
			high = x
		}
	}
	for ; len(values) >= 4; values = values[4:] {
		sum, s1, s2, s3 = sum+values[0], s1+values[1], s2+values[2], s3+values[3]
	}
	for _, x := range values {
		sum += x
	}
	return low, high, (sum + s1) + (s2 + s3)
}

func squaresAbout(values []float64, mean float64) (sum float64) {
	var s1, s2, s3 float64
	for ; len(values) >= 4; values = values[4:] {
		a, b, c, d := values[0]-mean, values[1]-mean, values[2]-mean, values[3]-mean
		sum, s1, s2, s3 = sum+a*a, s1+b*b, s2+c*c, s3+d*d
	}
	for _, x := range values {
		sum += (x - mean) * (x - mean)
	}
	return (sum + s1) + (s2 + s3)
}
