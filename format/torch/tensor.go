package torch

import (
	"fmt"
	"slices"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/pickle"
)

// tensor is a view of a storage, with Data counted from the storage's start.
type tensor struct {
	format.Tensor
	storage *storage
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

// rebuild returns the *tensor that the arguments describe, or a skipReason. dtype
// is empty if the tensor has the type of its storage.
func rebuild(args []pickle.Value, dtype string, flags pickle.Value) (pickle.Value, error) {
	ref, ok := at(args, argStorage).(*storageRef)
	if !ok {
		return nil, bounds.Corruptf("its data is not in a storage")
	}
	t := &tensor{Tensor: format.Tensor{DType: ref.dtype}, storage: ref.storage}
	if dtype != "" {
		if t.DType, ok = dtypeNamed(dtype); !ok {
			return skipReason("a tensor of type torch." + dtype), nil
		}
	}
	if flags, ok := flags.(*pickle.Dict); ok && len(flags.Entries) > 0 {
		return skipReason("a tensor whose conjugation or negation is pending"), nil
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
	return dtype, ok && dtype.Kind() != format.KindPacked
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
		return skipReason(fmt.Sprintf("a strided or scalar tensor of type %s", t.DType))
	}
	perByte, _ := t.DType.Block()
	t.Shape[len(t.Shape)-1] *= perByte
	return t
}
