package torch

import (
	"fmt"
	"slices"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/pickle"
)

// tensor is a view of a storage, with Data counted from the storage's start.
type tensor struct {
	format.Tensor
	// storage is nil for a sparse tensor.
	storage *storage
	// parts are the values, the indices and any compressed indices of a sparse tensor,
	// or the scales and the zero points of one that is quantized by channel.
	parts   []*tensor
	warning string
}

// isOrdinary reports whether a tensor is no more than its elements.
func (t *tensor) isOrdinary() bool {
	return t.Sparse == nil && t.Quantization == nil && t.Placement == nil
}

// placed returns the tensor with its spans where its storages were found.
func (t *tensor) placed(name string) format.Tensor {
	placed := t.Tensor
	placed.Name = name
	if s := t.storage; s != nil {
		placed.Data.Member = s.at.Member
		placed.Data.Offset += s.at.Offset
		placed.BigEndian = s.bigEndian && t.DType.Size() > 1
	}
	var parts [3]*format.Tensor
	for i, part := range t.parts {
		parts[i] = new(part.placed(""))
	}
	if t.Sparse != nil {
		placed.Sparse = &format.Sparse{Layout: t.Sparse.Layout, Values: *parts[0], Indices: *parts[1], Indptr: parts[2]}
	} else if t.Quantization != nil {
		placed.Quantization = new(*t.Quantization)
		placed.Quantization.Scales, placed.Quantization.ZeroPoints = parts[0], parts[1]
	}
	return placed
}

// The arguments of torch._utils._rebuild_tensor and its later versions. After
// them come requires_grad, the hooks, in version 3 the type, and any flags.
const (
	argStorage = iota
	argOffset
	argShape
	argStrides
	argDType   = 6
	argFlagsV2 = 6
	argFlagsV3 = 7
)

func (r *interpreter) tensorV2(call *pickle.Object) (pickle.Value, error) {
	return r.rebuild(call.Args, "", at(call.Args, argFlagsV2))
}

func (r *interpreter) tensorV3(call *pickle.Object) (pickle.Value, error) {
	dtype := globalOf(at(call.Args, argDType)).Name
	if dtype == "" {
		return nil, bounds.Corruptf("expected an element type")
	}
	return r.rebuild(call.Args, dtype, at(call.Args, argFlagsV3))
}

// tensorOfType reads a tensor of PyTorch 0.1, which has those arguments as its state.
func (r *interpreter) tensorOfType(call *pickle.Object) (pickle.Value, error) {
	state := itemsOf(call.State)
	if at(state, argStorage) == nil {
		return skip{reason: "an instance of " + classOf(call)}, nil
	}
	return r.rebuild(state, "", nil)
}

// parameter reads (data, requires_grad, hooks[, attributes]). Before PyTorch 0.4 the
// data was the first item of the state instead.
func (r *interpreter) parameter(call *pickle.Object) (pickle.Value, error) {
	data := at(call.Args, 0)
	if data == nil {
		data = at(itemsOf(call.State), 0)
	}
	value, err := r.data(data)
	if err != nil {
		return nil, err
	}
	return r.withAttributes(value, at(call.Args, 3))
}

// data interprets the tensor that another one wraps.
func (r *interpreter) data(value pickle.Value) (pickle.Value, error) {
	if !isTensor(value) {
		return skip{reason: "a tensor without data"}, nil
	}
	return r.interpret(value)
}

// subclass reads (function, class, arguments, state), which is a tensor that has
// attributes or is of a subclass.
func (r *interpreter) subclass(call *pickle.Object) (pickle.Value, error) {
	inner, state := &pickle.Object{Callable: at(call.Args, 0), Args: itemsOf(at(call.Args, 2))}, at(call.Args, 3)
	if class := globalOf(at(call.Args, 1)); class.Name == "DTensor" && strings.HasPrefix(class.Module, "torch.distributed.") {
		if shard, err := r.distributed(inner.Args, state); shard != nil || err != nil {
			return shard, err
		}
	}
	var value pickle.Value = skip{reason: "a tensor of class " + nameOf(at(call.Args, 1))}
	if isTensor(inner) {
		var err error
		if value, err = r.interpret(inner); err != nil {
			return nil, err
		}
	}
	return r.withAttributes(value, state)
}

// part interprets a tensor that describes another. It returns nil unless that is an
// ordinary tensor of a type that is not packed.
func (r *interpreter) part(value pickle.Value) (*tensor, error) {
	value, err := r.interpret(value)
	if inner, ok := value.(attributed); ok {
		value = inner.base
	}
	if t, ok := value.(*tensor); ok && t.isOrdinary() && t.DType.Kind() != format.KindPacked {
		return t, err
	}
	return nil, err
}

func (r *interpreter) storageRef(value pickle.Value) (*storageRef, error) {
	value, err := r.interpret(value)
	ref, ok := value.(*storageRef)
	if err == nil && !ok {
		err = bounds.Corruptf("its data is not in a storage")
	}
	return ref, err
}

// rebuild returns the *tensor that the arguments describe, or a skip. dtype is empty
// if the tensor has the type of its storage.
func (r *interpreter) rebuild(args []pickle.Value, dtype string, flags pickle.Value) (pickle.Value, error) {
	ref, err := r.storageRef(at(args, argStorage))
	if err != nil {
		return nil, err
	}
	t := &tensor{Tensor: format.Tensor{DType: ref.dtype}, storage: ref.storage}
	if dtype != "" {
		var ok bool
		if t.DType, ok = dtypeNamed(dtype); !ok {
			return skip{reason: "a tensor of type torch." + dtype}, nil
		}
	}
	if flags, ok := flags.(*pickle.Dict); ok && len(flags.Entries) > 0 {
		return skip{reason: "a tensor whose conjugation or negation is pending"}, nil
	}
	if err := t.locate(ref, args); err != nil {
		return nil, err
	}
	if t.DType.Kind() == format.KindPacked {
		return t.unpackShape(), nil
	}
	return t, nil
}

func dtypeNamed(name string) (format.DType, bool) {
	if name == "float4_e2m1fn_x2" {
		return format.DTypeNamed("float4_e2m1fn")
	}
	dtype, ok := format.DTypeNamed(name)
	return dtype, ok && dtype.Kind() != format.KindPacked && dtype.Kind() != format.KindString
}

// locate sets the shape, strides and span. For a packed type it counts bytes and
// not elements, as PyTorch does; unpackShape corrects that afterwards.
func (t *tensor) locate(ref *storageRef, args []pickle.Value) (err error) {
	item := t.DType
	if item.Kind() == format.KindPacked {
		item = format.Uint8
	}
	if t.Shape, err = sizes(at(args, argShape), "shape"); err != nil {
		return err
	}
	strides, err := sizes(at(args, argStrides), "strides")
	if err != nil {
		return err
	}
	offset, ok := byteCount(at(args, argOffset), item)
	if !ok || len(strides) != len(t.Shape) {
		return bounds.Corruptf("its offset is impossible, or strides %v do not suit shape %v", strides, t.Shape)
	}
	if dense, err := format.ByteSize(item, t.Shape); err != nil || dense == 0 {
		return err
	}
	elements, ok := spanElements(t.Shape, strides, (ref.length-offset)/item.Size())
	if !ok {
		return bounds.Corruptf("out of range: shape %v of %s with strides %v at byte %d, in a storage of %d bytes",
			t.Shape, t.DType, strides, offset, ref.length)
	}
	t.Data = format.Span{Offset: ref.offset + offset, Length: elements * item.Size()}
	t.Strides = normalizeStrides(t.Shape, strides)
	return nil
}

func sizes(value pickle.Value, what string) ([]int64, error) {
	if object, ok := value.(*pickle.Object); ok && classOf(object) == "torch.Size" {
		value = at(object.Args, 0)
	}
	tuple, ok := value.(*pickle.Tuple)
	if !ok {
		return nil, bounds.Corruptf("expected a tuple for its %s", what)
	}
	if len(tuple.Items) > format.MaxRank {
		return nil, fmt.Errorf("rank %d, and at most %d is allowed: %w", len(tuple.Items), format.MaxRank, format.ErrLimit)
	}
	result := make([]int64, len(tuple.Items))
	for i, item := range tuple.Items {
		if result[i], ok = item.(int64); !ok || result[i] < 0 {
			return nil, bounds.Corruptf("expected integers of 0 or more in its %s", what)
		}
	}
	return result, nil
}

// spanElements returns how many elements of the storage a non-empty view spans,
// from its first to its last, and whether that is at most room.
func spanElements(shape, strides []int64, room int64) (int64, bool) {
	elements := int64(1)
	for axis, length := range shape {
		if length > 1 && strides[axis] > (room-elements)/(length-1) {
			return 0, false
		}
		elements += (length - 1) * strides[axis]
	}
	return elements, elements <= room
}

// normalizeStrides returns nil for C order, and otherwise strides, which it may
// change. PyTorch allows any stride for an axis of length one, so such a stride is
// replaced by that of C order.
func normalizeStrides(shape, strides []int64) []int64 {
	dense, inOrder := int64(1), true
	for axis, length := range slices.Backward(shape) {
		if length == 1 {
			strides[axis] = dense
		}
		inOrder = inOrder && strides[axis] == dense
		dense *= length
	}
	if inOrder {
		return nil
	}
	return strides
}

// unpackShape converts the last axis of a packed type from bytes to elements.
func (t *tensor) unpackShape() pickle.Value {
	if len(t.Shape) == 0 || t.Strides != nil {
		return skip{reason: fmt.Sprintf("a strided or scalar tensor of type %s", t.DType)}
	}
	perByte, _ := t.DType.Block()
	t.Shape[len(t.Shape)-1] *= perByte
	return t
}
