// Package inspect computes the statistics of a tensor, and draws pictures of it.
//
// It reads through views, in bounded memory and in parallel. Statistics are
// computed in float64 over the finite values, and do not depend on the number of
// processors. A complex number counts as its magnitude. Strings, and packed types
// that the caller has not cast, have no statistics.
package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/view"
)

// Tensor is something to inspect.
type Tensor struct {
	Name   string
	View   view.View
	Locate view.Locator
	// Sparse is the layout, if View is all of a sparse tensor.
	Sparse string
	// CastFrom is set if View is the cast of a quantized or packed tensor. A report
	// has the type and size of that tensor.
	CastFrom *view.View
}

// hasNumbers reports whether the elements can be read as numbers.
func (t Tensor) hasNumbers() bool { return isInteger(t.View.DType()) || mayHoldNaN(t.View.DType()) }

// StoredBytes returns the size that a report gives.
func (t Tensor) StoredBytes() int64 { return cmp.Or(t.CastFrom, &t.View).Bytes() }

// Report is what was found in one tensor.
type Report struct {
	Name  string  `json:"name"`
	DType string  `json:"dtype"`
	Shape []int64 `json:"shape"`
	Bytes int64   `json:"bytes"`
	// Cast is the type whose values the figures are of, if that is not DType.
	Cast       string      `json:"cast,omitempty"`
	Statistics *Statistics `json:"statistics,omitempty"`
	Histogram  *Histogram  `json:"histogram,omitempty"`
	Corners    *Corners    `json:"corners,omitempty"`
	// Error is set by Survey for a corrupt tensor, which then has no statistics.
	Error string `json:"error,omitempty"`
	// Magnitudes says that the tensor is complex, so the statistics are of
	// magnitudes.
	Magnitudes bool `json:"-"`
}

// Bad reports whether the tensor is corrupt, or holds a NaN or an infinity.
func (r *Report) Bad() bool {
	return r.Error != "" || r.Statistics != nil && r.Statistics.NaN+r.Statistics.Inf > 0
}

// Number is a value in decimal, exact for its type. An empty Number means no
// value.
type Number string

// MarshalJSON writes an empty Number as null. NaN, infinities and complex numbers
// become strings, because JSON has no such numbers.
func (n Number) MarshalJSON() ([]byte, error) {
	switch {
	case n == "":
		return []byte("null"), nil
	case json.Valid([]byte(n)):
		return []byte(n), nil
	default:
		return json.Marshal(string(n))
	}
}

// float formats x, which is a value of the given type.
func float(x float64, dtype format.DType) Number {
	switch {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return Number(strings.ToLower(strings.TrimPrefix(fmt.Sprint(x), "+")))
	case isInteger(dtype):
		return Number(strconv.FormatFloat(x, 'f', 0, 64))
	case dtype.Kind() == format.KindFloat && dtype != format.Float64:
		return Number(strconv.FormatFloat(x, 'g', -1, 32))
	default:
		return Number(strconv.FormatFloat(x, 'g', -1, 64))
	}
}

// element formats one element of any type that is not packed.
func element(item []byte, dtype format.DType) Number {
	switch dtype.Kind() {
	case format.KindBool:
		return Number(strconv.Itoa(int(min(item[0], 1))))
	case format.KindInt:
		return Number(strconv.FormatInt(cast.Int(item), 10))
	case format.KindUint:
		return Number(strconv.FormatUint(cast.Uint(item), 10))
	case format.KindComplex:
		half := len(item) / 2
		return complexOf(element(item[:half], partOf(dtype)), element(item[half:], partOf(dtype)))
	default:
		return float(cast.Decoder(dtype)(item), dtype)
	}
}

func complexOf(re, im Number) Number {
	if im[0] != '-' {
		re += "+"
	}
	return re + im + "j"
}

func isInteger(dtype format.DType) bool {
	kind := dtype.Kind()
	return kind == format.KindBool || kind == format.KindInt || kind == format.KindUint
}

func newReport(t Tensor) Report {
	dtype := t.View.DType()
	report := Report{
		Name: t.Name, DType: dtype.String(), Shape: append([]int64{}, t.View.Shape()...), Bytes: t.StoredBytes(),
		Magnitudes: dtype.Kind() == format.KindComplex,
	}
	if t.CastFrom != nil {
		report.DType, report.Cast = t.CastFrom.DType().String(), report.DType
	}
	return report
}

// Describe returns a full report. It reads the tensor twice, because the histogram
// needs the minimum and maximum. It calls progress with the fraction of the work
// done since the last call.
func Describe(ctx context.Context, t Tensor, progress func(fraction float64)) (Report, error) {
	report := newReport(t)
	if !t.hasNumbers() {
		return report, nil
	}
	all, err := openSample(ctx, t, func(fraction float64) { progress(fraction / 2) })
	if err != nil {
		return Report{}, err
	}
	var found moments
	if report.Statistics, found, err = all.statistics(ctx); err != nil {
		return Report{}, err
	}
	if report.Histogram, err = all.histogram(ctx, found); err != nil {
		return Report{}, err
	}
	report.Corners, err = readCorners(ctx, t)
	return report, err
}

// tensorsAtOnce is how many tensors Survey reads in parallel. With small tensors,
// that hides the latency of a remote store.
const tensorsAtOnce = 8

// Survey returns the statistics of each tensor. A corrupt tensor gets an Error in
// its report, and any other failure ends the survey. It calls progress, from many
// goroutines, with the bytes done since the last call.
func Survey(ctx context.Context, tensors []Tensor, progress func(bytes int64)) ([]Report, error) {
	reports := make([]Report, len(tensors))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(tensorsAtOnce)
	for i, t := range tensors {
		group.Go(func() error {
			r := &reports[i]
			*r = newReport(t)
			err := r.measure(ctx, t, func(fraction float64) { progress(int64(fraction * float64(r.Bytes))) })
			if errors.Is(err, format.ErrCorrupt) {
				r.Error = err.Error()
			} else if err != nil {
				return fmt.Errorf("tensor %q: %w", t.Name, err)
			}
			return nil
		})
	}
	return reports, group.Wait()
}

func (r *Report) measure(ctx context.Context, t Tensor, progress func(fraction float64)) error {
	if !t.hasNumbers() {
		progress(1)
		return nil
	}
	all, err := openSample(ctx, t, progress)
	if err == nil {
		r.Statistics, _, err = all.statistics(ctx)
	}
	return err
}
