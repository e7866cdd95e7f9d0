package ndfs

import (
	"context"
	"fmt"
	"slices"

	"ndfs/format"
	"ndfs/internal/compare"
	"ndfs/internal/errkind"
	"ndfs/internal/view"
)

// DiffOptions configure [Diff].
type DiffOptions struct {
	// Finite elements a and b count as equal if |a - b| <= AbsTolerance + RelTolerance * |b|,
	// as in numpy.isclose. Both are 0 by default.
	AbsTolerance, RelTolerance float64
	// Start, if set, is called with the bytes of the first side that are to be compared.
	Start func(totalBytes int64)
	// Progress, if set, is called with the length of each further piece of those.
	Progress func(bytes int64)
}

// Comparison is what [Diff] found for one name.
type Comparison struct {
	Name string
	// A or B is nil if that side has no tensor of this name.
	A, B *TensorInfo
	// Compared counts the elements that were compared. That takes tensors of one shape.
	Compared int64
	// Differing counts those that differ by more than the tolerance.
	Differing int64
	// Largest is the largest difference, within the tolerance or not. It is nil if there is none.
	Largest *Difference
}

// Difference is a place where two tensors differ.
type Difference struct {
	// Distance is |a - b|, or NaN if only one of them is NaN.
	Distance float64
	// Index is the first position, in C order, that has this distance.
	Index []int64
	// A and B are the two elements, as text, since no one type of Go holds them all.
	A, B string
}

// Equal reports whether both sides have the tensor, with one type and shape, and with
// elements that agree within the tolerance.
func (c Comparison) Equal() bool {
	return c.A != nil && c.B != nil && c.A.DType == c.B.DType && slices.Equal(c.A.Shape, c.B.Shape) && c.Differing == 0
}

// Diff compares the tensors that have the same name. It returns a result for each of a, in
// order, and then for each that only b has. The tensors need not fit in memory.
//
// Elements are compared by value, also if their types differ. Integers are exact, a NaN equals
// any NaN, and -0 equals 0. A quantized tensor is compared by the numbers that it stands for.
func Diff(ctx context.Context, a, b []*Tensor, opts DiffOptions) ([]Comparison, error) {
	if !(opts.AbsTolerance >= 0 && opts.RelTolerance >= 0) {
		return nil, errkind.Invalidf("a tolerance is a number of 0 or more, and these are %v and %v", opts.AbsTolerance, opts.RelTolerance)
	}
	var (
		comparisons []Comparison
		pairs       []compare.Pair
		shapes      [][]int64
		positions   []int
		total       int64
	)
	for _, match := range matchByName(a, b) {
		x, y := match[0], match[1]
		c := Comparison{A: infoOf(x), B: infoOf(y)}
		if x == nil {
			c.Name = y.info.Name
		} else if c.Name = x.info.Name; y != nil && slices.Equal(x.info.Shape, y.info.Shape) {
			pair, shape, err := pairOf(x, y)
			if err != nil {
				return nil, fmt.Errorf("tensor %q: %w", c.Name, err)
			}
			if pair != nil {
				c.Compared, total = pair.A.Data.Length/pair.A.DType.Size(), total+pair.A.Data.Length
				pairs, shapes, positions = append(pairs, *pair), append(shapes, shape), append(positions, len(comparisons))
			}
		}
		comparisons = append(comparisons, c)
	}
	orIgnore(opts.Start)(total)
	results, err := compare.All(ctx, pairs, compare.Tolerance{Absolute: opts.AbsTolerance, Relative: opts.RelTolerance}, orIgnore(opts.Progress))
	if err != nil {
		return nil, err
	}
	for i, r := range results {
		c := &comparisons[positions[i]]
		if c.Differing = r.Beyond; r.Largest != 0 {
			c.Largest = &Difference{r.Largest, unravel(r.At, shapes[i]), r.A, r.B}
		}
	}
	return comparisons, nil
}

func infoOf(t *Tensor) *TensorInfo {
	if t == nil {
		return nil
	}
	return new(t.Info())
}

// matchByName has nil for a tensor that one side lacks. Tensors of one name are matched from
// the last, which is the one that loaders keep.
func matchByName(a, b []*Tensor) [][2]*Tensor {
	unmatched := make(map[string][]int, len(b))
	for position, t := range b {
		unmatched[t.info.Name] = append(unmatched[t.info.Name], position)
	}
	matches, matched := make([][2]*Tensor, len(a)), make([]bool, len(b))
	for i, t := range slices.Backward(a) {
		matches[i][0] = t
		if left := unmatched[t.info.Name]; len(left) > 0 {
			last := left[len(left)-1]
			matches[i][1], matched[last], unmatched[t.info.Name] = b[last], true, left[:len(left)-1]
		}
	}
	for position, t := range b {
		if !matched[position] {
			matches = append(matches, [2]*Tensor{nil, t})
		}
	}
	return matches
}

// pairOf returns two tensors of one shape as numbers, and the shape of those. Strings, and
// blocks that ndfs cannot decode, count as integers. They give nil unless their types agree.
func pairOf(a, b *Tensor) (_ *compare.Pair, shape []int64, err error) {
	var sides [2]compare.Elements
	for i, t := range []*Tensor{a, b} {
		if t.isQuantized() {
			if decoded, err := t.View(format.Float32.String()); err == nil {
				t = decoded
			} else if t.info.Quantization != nil {
				return nil, nil, err
			}
		}
		v, locate, err := t.elements.view()
		if err != nil {
			return nil, nil, err
		}
		if sides[i].DType, shape = v.Array(); sides[i].DType != v.DType() && a.info.DType != b.info.DType {
			return nil, nil, nil
		}
		if sides[i].Data, err = v.Open(view.Raw, locate); err != nil {
			return nil, nil, err
		}
	}
	if sides[0].Data.Length/sides[0].DType.Size() != sides[1].Data.Length/sides[1].DType.Size() {
		return nil, nil, fmt.Errorf("only one of the two can be decoded from %s: %w", a.info.DType, format.ErrUnsupported)
	}
	return &compare.Pair{Name: a.info.Name, A: sides[0], B: sides[1]}, shape, nil
}

// unravel turns a position in C order into an index.
func unravel(position int64, shape []int64) []int64 {
	index := make([]int64, len(shape))
	for axis, length := range slices.Backward(shape) {
		index[axis], position = position%length, position/length
	}
	return index
}
