package ndfs

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/errkind"
	"ndfs/internal/export"
	"ndfs/internal/glob"
	"ndfs/internal/text"
)

// Select returns the tensors whose names match a pattern of include, or all if that is empty,
// without those that match a pattern of exclude. In a pattern "*" and "?" match any character,
// "." too, and "[0-3]" matches one of a set. A pattern that is a tensor's name means just that name.
//
// A pattern of include that matches nothing gives fs.ErrNotExist, and so does an empty result.
func Select(tensors []*Tensor, include, exclude []string) ([]*Tensor, error) {
	names := make([]string, len(tensors))
	for i, t := range tensors {
		names[i] = t.info.Name
	}
	filter, err := glob.NewFilter(include, exclude, names)
	if err != nil {
		return nil, errkind.Invalidf("%w", err)
	}
	for _, pattern := range include {
		if slices.Contains(filter.Unused, pattern) {
			return nil, errkind.Mark(fmt.Errorf("no tensor's name matches %q: `ndfs ls` gives the names", pattern), fs.ErrNotExist)
		}
	}
	kept := slices.DeleteFunc(slices.Clone(tensors), func(t *Tensor) bool { return !filter.Keeps(t.info.Name) })
	if len(kept) == 0 && len(tensors) > 0 {
		return nil, errkind.Mark(fmt.Errorf("no tensor is left once those that match %q are excluded", exclude), fs.ErrNotExist)
	}
	return kept, nil
}

// StripPrefix returns the tensors with a prefix removed from each name that has it. If no name
// has it, that gives fs.ErrNotExist.
func StripPrefix(tensors []*Tensor, prefix string) ([]*Tensor, error) {
	stripped, found := slices.Clone(tensors), false
	for i, t := range tensors {
		if rest, ok := strings.CutPrefix(t.info.Name, prefix); ok && rest == "" {
			return nil, fmt.Errorf("tensor %q would have no name left without that prefix", t.info.Name)
		} else if ok {
			stripped[i], found = t.Renamed(rest), true
		}
	}
	if !found {
		return nil, errkind.Mark(fmt.Errorf("no tensor's name starts with %q: `ndfs ls` gives the names", prefix), fs.ErrNotExist)
	}
	return stripped, nil
}

// CastFloats returns the tensors with the floating ones cast to float16, bfloat16, float32 or
// float64, and the quantized ones dequantized to that type. It reads nothing. Integers, booleans,
// complex numbers and scalars, such as step counts, keep their types.
func CastFloats(tensors []*Tensor, dtype format.DType) ([]*Tensor, error) {
	if _, err := cast.Between(format.Float32, dtype); err != nil {
		return nil, errkind.Invalidf("%w", err)
	}
	tensors = slices.Clone(tensors)
	for i, t := range tensors {
		if t.takesCast() {
			var err error
			if tensors[i], err = t.View(dtype.String()); err != nil {
				return nil, err
			}
		}
	}
	return tensors, nil
}

func (t *Tensor) takesCast() bool {
	return export.TakesCast(t.info.DType, len(t.info.Shape), t.info.Quantization != nil)
}

// isQuantized reports whether the stored bytes are not the numbers themselves.
func (t *Tensor) isQuantized() bool {
	return t.info.Quantization != nil || t.info.DType.Kind() == format.KindPacked
}

// MeanOptions configure [Mean].
type MeanOptions struct {
	// DType, if set, is the type of each mean that [CastFloats] would cast. Otherwise a mean
	// has the type of its tensors, which must then agree.
	DType format.DType
	// Warn, if set, is called with a line to show to the user if tensors that are not averaged differ.
	Warn func(line string)
}

// Mean returns the averages of the tensors of several checkpoints, which must have the same
// names and shapes. Each is computed when it is read: summed in float64, and rounded once.
//
// Integers, booleans and strings are counters, indices or masks, whose average would mean
// nothing. The result has the first checkpoint's. Mean reads only those, and only for Warn.
func Mean(ctx context.Context, checkpoints [][]*Tensor, opts MeanOptions) ([]*Tensor, error) {
	if len(checkpoints) == 0 {
		return nil, errkind.Invalidf("there are no checkpoints to average")
	}
	if opts.DType != format.Invalid {
		if _, err := CastFloats(nil, opts.DType); err != nil {
			return nil, err
		}
	}
	groups, err := groupByName(checkpoints)
	if err != nil {
		return nil, err
	}
	means := make([]*Tensor, len(groups))
	var firsts, others []*Tensor
	for i, group := range groups {
		if means[i], err = meanOf(group, opts.DType); err != nil {
			return nil, err
		}
		if means[i] == group[0] {
			firsts, others = append(firsts, slices.Repeat(group[:1], len(group)-1)...), append(others, group[1:]...)
		}
	}
	if opts.Warn == nil {
		return means, nil
	}
	comparisons, err := Diff(ctx, firsts, others, DiffOptions{})
	if err != nil {
		return nil, err
	}
	unequal := slices.CompactFunc(slices.DeleteFunc(comparisons, Comparison.Equal), func(a, b Comparison) bool { return a.Name == b.Name })
	if len(unequal) > 0 {
		opts.Warn(fmt.Sprintf("%q%s: not averaged, as it holds no floating-point numbers; the inputs differ, and the first one's is kept",
			unequal[0].Name, text.AndMore(len(unequal)-1)))
	}
	return means, nil
}

// groupByName returns, for each tensor of the first checkpoint, its like in every checkpoint.
func groupByName(checkpoints [][]*Tensor) ([][]*Tensor, error) {
	groups := make([][]*Tensor, len(checkpoints[0]))
	for n, tensors := range checkpoints {
		for i, match := range matchByName(checkpoints[0], tensors) {
			switch first, t := match[0], match[1]; {
			case first == nil:
				return nil, fmt.Errorf("tensor %q cannot be averaged: input %d has it, and input 1 does not", t.info.Name, n+1)
			case t == nil:
				return nil, fmt.Errorf("tensor %q cannot be averaged: input 1 has it, and input %d does not", first.info.Name, n+1)
			case !slices.Equal(first.info.Shape, t.info.Shape):
				return nil, fmt.Errorf("tensor %q cannot be averaged: its shape is %s in input 1, and %s in input %d",
					t.info.Name, text.Index(first.info.Shape), text.Index(t.info.Shape), n+1)
			default:
				groups[i] = append(groups[i], t)
			}
		}
	}
	return groups, nil
}

// meanOf returns the first tensor itself if it is not averaged. wanted may be unset.
func meanOf(group []*Tensor, wanted format.DType) (*Tensor, error) {
	first, dtype := group[0], group[0].info.DType
	casts := wanted != format.Invalid && first.takesCast()
	terms := slices.Clone(group)
	for i, t := range group {
		var err error
		switch quantized := export.TakesCast(t.info.DType, 0, t.info.Quantization != nil); {
		case casts && quantized:
			terms[i], err = t.View(format.Float32.String())
		case casts && t.takesCast():
		case quantized:
			err = fmt.Errorf("tensor %q is quantized in input %d, so its mean needs a floating-point type to be named", t.info.Name, i+1)
		case t.info.DType != dtype:
			err = fmt.Errorf("tensor %q cannot be averaged: its type is %s in input 1, and %s in input %d", t.info.Name, dtype, t.info.DType, i+1)
			if first.takesCast() && t.takesCast() {
				err = fmt.Errorf("%w; name a type for the result", err)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	if casts {
		dtype = wanted
	} else if dtype.Kind() != format.KindFloat && dtype.Kind() != format.KindComplex {
		return first, nil
	}
	contents, sources, err := contentsOf(terms)
	if err != nil {
		return nil, err
	}
	mean, err := export.Mean(contents.Tensors, dtype)
	if err != nil {
		return nil, err
	}
	return computed(export.Contents{Tensors: []export.Tensor{mean}, Named: first.named}, sources), nil
}
