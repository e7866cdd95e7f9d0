package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/bounds"
)

// builder checks stored tensors, and adds them to a container.
type builder struct {
	format.Container
	model string
	// files gives positions in Files.
	files map[string]int32
}

// skip is the error for a sound tensor that cannot be served.
type skip string

func (s skip) Error() string { return string(s) }

func (b *builder) add(name string, t *found) error {
	if t.role == setting {
		b.Warnings = append(b.Warnings, format.Warning{Name: name, Reason: "a tensor in an attribute of a node, which is not listed"})
		return nil
	}
	build := b.dense
	if t.values != nil {
		build = b.sparse
	}
	tensor, err := build(t.stored)
	if reason, ok := errors.AsType[skip](err); ok {
		b.Skipped = append(b.Skipped, format.Skipped{Name: name, Reason: string(reason)})
		return nil
	}
	tensor.Name = name
	b.Tensors = append(b.Tensors, tensor)
	return err
}

// describe returns a tensor without its data.
func describe(t *stored) (format.Tensor, error) {
	dtype, known := format.DTypeNamed(typeNames[t.code])
	tensor := format.Tensor{DType: dtype, Shape: append([]int64{}, t.dims...)}
	switch block, size := dtype.Block(); {
	case t.code == stringCode:
		return tensor, skip("a tensor of strings")
	case !known:
		return tensor, skip(fmt.Sprintf("unknown ONNX type %d", t.code))
	case t.isSegment:
		return tensor, skip("a segment of a larger tensor")
	case block > 1 && size > 1 && (len(t.dims) == 0 || t.dims[len(t.dims)-1]%block != 0):
		return tensor, skip(fmt.Sprintf("rows of shape %v of %s do not end on a byte", t.dims, dtype))
	}
	_, err := format.ByteSize(dtype, tensor.Shape)
	return tensor, err
}

func (b *builder) dense(t *stored) (format.Tensor, error) {
	tensor, err := describe(t)
	if err == nil && tensor.Bytes() > 0 {
		tensor.Data, err = b.locate(t, &tensor)
	}
	return tensor, err
}

func (b *builder) locate(t *stored, tensor *format.Tensor) (format.Span, error) {
	need := tensor.Bytes()
	if t.isExternal {
		return b.external(t, need)
	}
	values, areVarints := t.raw, false
	if values.bytes == 0 {
		values, areVarints = t.valuesOf(tensor.DType)
	}
	member := format.Member{Name: t.name, Codec: format.Protobuf, Offset: values.first.tagAt, StoredSize: values.end - values.first.tagAt, Size: need}
	switch block, size := tensor.DType.Block(); {
	case values.bytes == 0 && t.zeroIfAbsent:
		member = format.Member{Codec: format.Literal, Literal: strings.Repeat("\x00", int(need)), Size: need}
	case values.bytes == 0:
		return format.Span{}, skip("the model holds no values for it")
	case areVarints && block > 1 && size > 1:
		return format.Span{}, skip(fmt.Sprintf("%s that is not stored as raw_data", tensor.DType))
	case areVarints && values.bytes >= need/size:
		member.Width = uint8(size)
	case areVarints || values.bytes != need:
		return format.Span{}, bounds.Corruptf("shape %v of %s needs %d bytes, its values are stored in %d", tensor.Shape, tensor.DType, need, values.bytes)
	case values.end == values.first.end:
		return format.Span{Offset: values.first.start, Length: need}, nil
	}
	b.Members = append(b.Members, member)
	return format.Span{Member: int32(len(b.Members)), Length: need}, nil
}

func (b *builder) external(t *stored, need int64) (format.Span, error) {
	name := path.Clean(t.location)
	if !fs.ValidPath(name) || name == "." || strings.ContainsRune(name, 0) || slices.Contains(strings.Split(t.location, "/"), "..") {
		return format.Span{}, bounds.Corruptf("its external data %.200q is not a file within the model's folder", t.location)
	}
	offset, offsetErr := strconv.ParseInt(cmp.Or(t.offset, "0"), 10, 64)
	length, lengthErr := strconv.ParseInt(cmp.Or(t.length, "0"), 10, 64)
	switch {
	case offsetErr != nil || lengthErr != nil || offset < 0 || offset > math.MaxInt64/4:
		return format.Span{}, bounds.Corruptf("its external data is out of range: offset %.40q, length %.40q", t.offset, t.length)
	case length != 0 && length != need:
		return format.Span{}, bounds.Corruptf("shape %v needs %d bytes, its external data has %d", t.dims, need, length)
	}
	if b.Files == nil {
		b.Files = []string{b.model}
	}
	if b.files[name] == 0 {
		b.files[name], b.Files = int32(len(b.Files)), append(b.Files, name)
	}
	return format.Span{File: b.files[name], Offset: offset, Length: need}, nil
}

// sparse reads indices that are either positions in C order, or rows of coordinates.
func (b *builder) sparse(t *stored) (format.Tensor, error) {
	tensor, err := describe(t)
	if err != nil {
		return tensor, err
	} else if tensor.DType.Kind() == format.KindPacked {
		return tensor, skip("a sparse tensor of " + tensor.DType.String())
	}
	if len(t.values.dims) != 1 || len(t.dims) == 0 {
		return tensor, bounds.Corruptf("a sparse tensor of shape %v has values of shape %v", t.dims, t.values.dims)
	}
	count, rank := t.values.dims[0], int64(len(t.dims))
	if count == 0 {
		t.indices = &stored{code: int64Code, dims: []int64{0, rank}} // they may be left out
	}
	parts := &format.Sparse{Layout: "coo"}
	if parts.Values, err = b.dense(t.values); err != nil {
		return tensor, err
	}
	if parts.Indices, err = b.dense(t.indices); err != nil {
		return tensor, err
	}
	switch indices := &parts.Indices; {
	case indices.DType.Kind() != format.KindInt:
		return tensor, bounds.Corruptf("expected integers as indices, found %s", indices.DType)
	case slices.Equal(indices.Shape, []int64{count, rank}):
		indices.Shape, indices.Strides = []int64{rank, count}, []int64{1, rank}
	case !slices.Equal(indices.Shape, []int64{count}):
		return tensor, bounds.Corruptf("%d values of a sparse tensor of shape %v have indices of shape %v", count, t.dims, indices.Shape)
	}
	tensor.Sparse = parts
	return tensor, nil
}
