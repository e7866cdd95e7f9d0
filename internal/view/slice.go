package view

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"ndfs/format"
)

var errMalformed = errors.New("not a slice or a type; expected a slice such as 7, 0:128 or :,::2, " +
	"a cast to float16, bfloat16, float32 or float64, or the values, indices or indptr of a sparse tensor")

// selection is what one subscript takes from an axis.
type selection struct {
	start, step, count int64
	dropsAxis          bool
}

func (v View) slice(op string) (View, error) {
	subscripts, err := parseSubscripts(op)
	if err != nil {
		return View{}, err
	}
	if v.DType().Kind() == format.KindString && len(subscripts) >= len(v.shape) {
		return View{}, fmt.Errorf("too many indices for strings of shape %v, whose last axis is their characters", v.shape)
	}
	if len(subscripts) > len(v.shape) {
		return View{}, fmt.Errorf("too many indices for shape %v", v.shape)
	}
	if v.ragged() {
		return View{}, fmt.Errorf("the rows of this %s tensor do not end on a byte; cast it first, as in NAME@float32@%s", v.DType(), op)
	}
	shape, strides := v.shape, v.explicitStrides()
	v.shape, v.strides = make([]int64, 0, len(shape)), make([]int64, 0, len(shape))
	for axis, length := range shape {
		taken := selection{step: 1, count: length}
		if axis < len(subscripts) {
			if taken, err = subscripts[axis].of(length); err != nil {
				return View{}, fmt.Errorf("axis %d: %w", axis, err)
			}
		}
		if axis == len(shape)-1 && !taken.keepsBlocks(v.DType()) {
			elements, _ := v.DType().Block()
			return View{}, fmt.Errorf("the last axis of %s can be cut only into a run of whole blocks of %d; to cut anywhere, cast it first, as in NAME@float32@%s", v.DType(), elements, op)
		}
		v.offset += taken.start * strides[axis]
		if !taken.dropsAxis {
			v.shape, v.strides = append(v.shape, taken.count), append(v.strides, taken.step*strides[axis])
		}
	}
	return v, nil
}

func (v View) explicitStrides() []int64 {
	if v.strides != nil {
		return v.strides
	}
	return stridesOf(v.shape)
}

// stridesOf returns the strides of C order.
func stridesOf(shape []int64) []int64 {
	strides := make([]int64, len(shape))
	stride := int64(1)
	for axis := len(strides) - 1; axis >= 0; axis-- {
		strides[axis] = stride
		stride *= max(shape[axis], 1)
	}
	return strides
}

func product(shape []int64) int64 {
	n := int64(1)
	for _, length := range shape {
		n *= length
	}
	return n
}

func (s selection) keepsBlocks(dtype format.DType) bool {
	elements, _ := dtype.Block()
	return elements == 1 || s.step == 1 && s.start%elements == 0 && s.count%elements == 0
}

// subscript is INT or [INT]:[INT][:INT], with nil for a number left out.
type subscript []*int64

func parseSubscripts(op string) ([]subscript, error) {
	var subscripts []subscript
	for text := range strings.SplitSeq(op, ",") {
		if text == "" || strings.Count(text, ":") > 2 {
			return nil, errMalformed
		}
		var parsed subscript
		for field := range strings.SplitSeq(text, ":") {
			number, err := parseNumber(field)
			if err != nil {
				return nil, err
			}
			parsed = append(parsed, number)
		}
		subscripts = append(subscripts, parsed)
	}
	return subscripts, nil
}

func parseNumber(text string) (*int64, error) {
	if text == "" {
		return nil, nil
	}
	if digits := strings.TrimPrefix(text, "-"); digits == "" || strings.Trim(digits, "0123456789") != "" {
		return nil, errMalformed
	}
	// A number that is too large is clamped to the range of int64. As a bound or a
	// step, it then selects the same elements.
	number, _ := strconv.ParseInt(text, 10, 64)
	return new(max(number, -math.MaxInt64)), nil
}

// of applies the subscript to an axis of the given length.
func (s subscript) of(length int64) (selection, error) {
	if len(s) == 1 {
		index := *s[0]
		if index < -length || index >= length {
			return selection{}, fmt.Errorf("index %d is out of range for a length of %d", index, length)
		}
		return selection{start: fromEnd(index, length), step: 1, count: 1, dropsAxis: true}, nil
	}
	step := int64(1)
	if len(s) == 3 && s[2] != nil {
		step = *s[2]
	}
	if step == 0 {
		return selection{}, errors.New("the step is zero")
	}
	return between(s[0], s[1], step, length), nil
}

func between(from, to *int64, step, length int64) selection {
	start, stop, direction := int64(0), length, int64(1)
	if step < 0 {
		start, stop, direction = length-1, -1, -1
	}
	lowest, highest := min(start, stop), max(start, stop)
	if from != nil {
		start = min(max(fromEnd(*from, length), lowest), highest)
	}
	if to != nil {
		stop = min(max(fromEnd(*to, length), lowest), highest)
	}
	// A start or step that is never used is reset, so that a stride cannot overflow.
	switch distance := (stop - start) * direction; {
	case distance <= 0:
		return selection{step: 1}
	case distance <= step*direction:
		return selection{start: start, step: 1, count: 1}
	default:
		return selection{start: start, step: step, count: (distance-1)/(step*direction) + 1}
	}
}

func fromEnd(index, length int64) int64 {
	if index < 0 {
		return index + length
	}
	return index
}
