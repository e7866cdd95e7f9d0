package torch

import (
	"slices"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/pickle"
)

// sparseArguments returns the layout, the shape, and the parts in the order of
// tensor.parts. The layout is empty if it is not known.
func sparseArguments(args []pickle.Value) (layout string, shape pickle.Value, parts []pickle.Value) {
	// TorchScript numbers the layouts, and gives the shape and requires_grad first.
	switch at(args, 0) {
	case int64(1):
		return "coo", at(args, 1), []pickle.Value{at(args, 4), at(args, 3)}
	case int64(2):
		return "csr", at(args, 1), []pickle.Value{at(args, 5), at(args, 4), at(args, 3)}
	}
	name, ok := at(callOf(at(args, 0)).Args, 0).(string)
	if !ok {
		name = nameOf(at(args, 0))
	}
	data := itemsOf(at(args, 1))
	switch layout := strings.TrimPrefix(name, "torch.sparse_"); layout {
	case "coo":
		return layout, at(data, 2), []pickle.Value{at(data, 1), at(data, 0)}
	case "csr", "csc", "bsr", "bsc":
		return layout, at(data, 3), []pickle.Value{at(data, 2), at(data, 1), at(data, 0)}
	}
	return "", nil, nil
}

func (r *interpreter) sparse(call *pickle.Object) (_ pickle.Value, err error) {
	layout, shape, parts := sparseArguments(call.Args)
	if layout == "" {
		return skip{reason: "a sparse tensor of an unknown layout"}, nil
	}
	t := &tensor{Tensor: format.Tensor{Sparse: &format.Sparse{Layout: layout}}}
	if t.Shape, err = sizes(shape, "shape"); err != nil {
		return nil, err
	}
	for _, value := range parts {
		part, err := r.part(value)
		if part == nil {
			return skip{reason: "a sparse tensor whose parts cannot be read"}, err
		}
		t.parts = append(t.parts, part)
	}
	t.DType = t.parts[0].DType
	if _, err := format.ByteSize(t.DType, t.Shape); err != nil {
		return skip{reason: "a sparse tensor whose dense form is too large to exist"}, nil
	}
	values, indices := t.parts[0], t.parts[1]
	if layout == "coo" && !suitsCoordinates(t.Shape, values, indices) ||
		layout != "coo" && !suitsCompressed(layout, t.Shape, values, indices, t.parts[2]) {
		return nil, bounds.Corruptf("values of shape %v and indices of %s and shape %v do not suit a %s tensor of shape %v",
			values.Shape, indices.DType, indices.Shape, layout, t.Shape)
	}
	return t, nil
}

// suitsCoordinates checks indices of [sparse axes, count] and values of [count, dense axes...].
func suitsCoordinates(shape []int64, values, indices *tensor) bool {
	if indices.DType != format.Int64 || len(indices.Shape) != 2 || indices.Shape[0] > int64(len(shape)) {
		return false
	}
	return slices.Equal(values.Shape, slices.Concat(indices.Shape[1:], shape[indices.Shape[0]:]))
}

// suitsCompressed checks a shape of [batch..., rows, columns, dense...] against compressed
// indices of [batch..., lines+1], indices of [batch..., count] and values of
// [batch..., count, block..., dense...].
func suitsCompressed(layout string, shape []int64, values, indices, compressed *tensor) bool {
	batch := len(indices.Shape) - 1
	if batch < 0 || len(shape) < batch+2 || compressed.DType != indices.DType ||
		indices.DType != format.Int64 && indices.DType != format.Int32 {
		return false
	}
	rows, columns := shape[batch], shape[batch+1]
	var block []int64
	if layout == "bsr" || layout == "bsc" {
		if len(values.Shape) < batch+3 {
			return false
		}
		block = values.Shape[batch+1 : batch+3]
		if slices.Contains(block, 0) || rows%block[0] != 0 || columns%block[1] != 0 {
			return false
		}
		rows, columns = rows/block[0], columns/block[1]
	}
	lines := rows
	if layout == "csc" || layout == "bsc" {
		lines = columns
	}
	return slices.Equal(indices.Shape[:batch], shape[:batch]) &&
		slices.Equal(compressed.Shape, slices.Concat(shape[:batch], []int64{lines + 1})) &&
		slices.Equal(values.Shape, slices.Concat(indices.Shape, block, shape[batch+2:]))
}
