package export

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/extent"
	"ndfs/internal/view"
)

// Merge returns the tensors of all the inputs, in order. Lists make one longer
// list. Where two inputs have a key of metadata, the first one's value is kept.
func Merge(inputs ...Contents) (Contents, error) {
	var all Contents
	metadata := make(map[string]json.RawMessage)
	for _, input := range slices.Backward(inputs) {
		fields, err := fieldsOf(input.Metadata)
		if err != nil {
			return Contents{}, err
		}
		maps.Copy(metadata, fields)
	}
	for _, input := range inputs {
		all.Tensors = append(all.Tensors, input.Tensors...)
		all.Named, all.streamed = all.Named || input.Named, all.streamed || input.streamed
	}
	if !all.Named && checkDistinct(all.Tensors) != nil {
		all = List(all)
	}
	var err error
	all.Metadata, err = json.Marshal(metadata)
	return all, err
}

func fieldsOf(metadata json.RawMessage) (fields map[string]json.RawMessage, err error) {
	if len(metadata) == 0 {
		return nil, nil
	}
	if err := json.Unmarshal(metadata, &fields); err != nil {
		return nil, fmt.Errorf("metadata: %w", err)
	}
	return fields, nil
}

// List replaces the names with positions.
func List(c Contents) Contents {
	c.Tensors, c.Named = slices.Clone(c.Tensors), false
	for i := range c.Tensors {
		c.Tensors[i].Name = strconv.Itoa(i)
	}
	return c
}

// TakesCast reports whether the cast of a whole checkpoint applies to a tensor: a floating
// one of rank 1 or more, or a quantized one. Scalars, which are step counts and scales, keep
// their precision.
func TakesCast(dtype format.DType, rank int, quantized bool) bool {
	return dtype.Kind() == format.KindFloat && rank > 0 || quantized || hasScaledBlocks(dtype)
}

// CastFloats casts each tensor that TakesCast.
func CastFloats(c Contents, dtype string) (Contents, error) {
	to, ok := format.DTypeNamed(dtype)
	if !ok {
		return Contents{}, fmt.Errorf("%q is not a type", dtype)
	}
	if _, err := cast.Between(format.Float32, to); err != nil {
		return Contents{}, err
	}
	c.Tensors = slices.Clone(c.Tensors)
	for i, t := range c.Tensors {
		if !TakesCast(t.View.DType(), len(t.View.Shape()), t.View.Quantization() != nil) {
			continue
		}
		var err error
		if c.Tensors[i].View, err = t.View.Apply(dtype); err != nil {
			return Contents{}, t.refuse("%w", err)
		}
	}
	return c, nil
}

// hasScaledBlocks tells GGUF's quantized types from those that are only narrower than a byte.
func hasScaledBlocks(dtype format.DType) bool {
	elements, _ := dtype.Block()
	return elements > 8
}

// Concat joins all the tensors along their first axis.
func Concat(c Contents, name string) (Contents, error) {
	if len(c.Tensors) == 0 {
		return Contents{}, errors.New("there are no tensors to join")
	}
	first := c.Tensors[0]
	whole := &format.Tensor{Name: name, DType: first.View.DType(), Shape: slices.Clone(first.View.Shape())}
	parts := make([]extent.Extent, len(c.Tensors))
	for i, t := range c.Tensors {
		err := checkJoinable(t, first)
		if err == nil {
			parts[i], err = t.open(view.Raw)
		}
		if err != nil {
			return Contents{}, err
		}
		if i > 0 {
			whole.Shape[0] += t.View.Shape()[0]
		}
		if whole.Data.Length, err = format.ByteSize(whole.DType, whole.Shape); err != nil {
			return Contents{}, fmt.Errorf("shape %v of %s is too large to exist", whole.Shape, whole.DType)
		}
	}
	c.Tensors, c.Named = []Tensor{tensorOf(whole, extent.Join(parts...))}, true
	return c, nil
}

// tensorOf returns a tensor whose Data is all of an extent.
func tensorOf(t *format.Tensor, data extent.Extent) Tensor {
	return Tensor{t.Name, view.Of(t), func(span format.Span) extent.Extent { return data.Slice(span.Offset, span.Length) }}
}

// endsWithinAByte reports whether the last byte of a 4-bit or 2-bit tensor is partly padding.
func endsWithinAByte(v view.View) bool {
	perBlock, _ := v.DType().Block()
	rest := int64(1)
	for _, length := range v.Shape() {
		rest = rest * (length % perBlock) % perBlock
	}
	return rest%perBlock != 0
}

func checkJoinable(t, first Tensor) error {
	shape, want := t.View.Shape(), first.View.Shape()
	switch {
	case len(shape) == 0:
		return t.refuse("a scalar has no first axis to be joined along")
	case endsWithinAByte(t.View):
		return t.refuse("shape %v of %s ends within a byte, so nothing can be joined to it: cast it first, as with @float32", shape, t.View.DType())
	case t.View.DType() != first.View.DType():
		return t.refuse("%s cannot be joined to the %s of %q", t.View.DType(), first.View.DType(), first.Name)
	case !slices.Equal(shape[1:], want[1:]):
		return t.refuse("shape %v cannot be joined to the shape %v of %q", shape, want, first.Name)
	}
	return nil
}
