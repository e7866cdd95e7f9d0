package torch

import (
	"fmt"
	"slices"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/pickle"
)

// argQuantizer follows the strides in the arguments of _rebuild_qtensor. It is
// (scheme, scale, zero point) or (scheme, scales, zero points, axis).
const argQuantizer = 4

const (
	perTensor       = "per_tensor_affine"
	perChannel      = "per_channel_affine"
	perChannelFloat = "per_channel_affine_float_qparams"
)

// packedStorages names the type of each storage that has several integers in a byte.
var packedStorages = map[string]string{"QUInt4x2Storage": "uint4", "QUInt2x4Storage": "uint2"}

func (r *interpreter) quantized(call *pickle.Object) (pickle.Value, error) {
	ref, err := r.storageRef(at(call.Args, argStorage))
	if err != nil {
		return nil, err
	}
	if kind := ref.dtype.Kind(); kind != format.KindInt && kind != format.KindUint {
		return nil, bounds.Corruptf("expected a storage of quantized integers, found one of %s", ref.dtype)
	}
	t := &tensor{Tensor: format.Tensor{DType: ref.dtype}, storage: ref.storage}
	if packed, ok := format.DTypeNamed(packedStorages[ref.class]); ok {
		t.DType = packed
		if ok, err := t.locatePacked(ref, call.Args); !ok {
			return skip{reason: fmt.Sprintf("a strided or offset quantized tensor of type %s", packed)}, err
		}
	} else if err := t.locate(ref, call.Args); err != nil {
		return nil, err
	}
	quantizer := itemsOf(at(call.Args, argQuantizer))
	switch scheme := globalOf(at(quantizer, 0)).Name; scheme {
	case perTensor:
		scale, hasScale := at(quantizer, 1).(float64)
		zeroPoint, hasZeroPoint := at(quantizer, 2).(int64)
		if !hasScale || !hasZeroPoint {
			return nil, bounds.Corruptf("expected a scale and a zero point")
		}
		t.Quantization = &format.Quantization{Scheme: scheme, Scale: scale, ZeroPoint: zeroPoint}
		return t, nil
	case perChannel, perChannelFloat:
		return t, r.quantizeByChannel(t, scheme, quantizer)
	default:
		return skip{reason: fmt.Sprintf("a quantized tensor of the scheme %q", scheme)}, nil
	}
}

// locatePacked is locate for a packed type whose shape and strides count elements. It
// reports whether the tensor is in C order from the start of its storage.
func (t *tensor) locatePacked(ref *storageRef, args []pickle.Value) (ok bool, err error) {
	if t.Shape, err = sizes(at(args, argShape), "shape"); err != nil {
		return false, err
	}
	strides, err := sizes(at(args, argStrides), "strides")
	if err != nil {
		return false, err
	}
	length, err := format.ByteSize(t.DType, t.Shape)
	if err != nil || length == 0 {
		return err == nil, err
	}
	if at(args, argOffset) != int64(0) || len(strides) != len(t.Shape) || normalizeStrides(t.Shape, strides) != nil {
		return false, nil
	}
	if length > ref.length {
		return false, bounds.Corruptf("out of range: shape %v of %s, in a storage of %d bytes", t.Shape, t.DType, ref.length)
	}
	t.Data = format.Span{Offset: ref.offset, Length: length}
	return true, nil
}

func (r *interpreter) quantizeByChannel(t *tensor, scheme string, quantizer []pickle.Value) error {
	axis, ok := at(quantizer, 3).(int64)
	if !ok || axis < 0 || axis >= int64(len(t.Shape)) {
		return bounds.Corruptf("the axis of its scales does not suit shape %v", t.Shape)
	}
	listTypes := [2]format.DType{format.Float64, format.Int64}
	if scheme == perChannelFloat {
		listTypes = [2]format.DType{format.Float32, format.Float32}
	}
	for i, dtype := range listTypes {
		value := at(quantizer, 1+i)
		part, err := r.part(value)
		// PyTorch 1.3 saved lists of numbers.
		if list, ok := value.(*pickle.List); ok {
			part, err = r.numbers(dtype, []int64{int64(len(list.Items))}, list.Items...)
		}
		if err != nil {
			return err
		}
		if part == nil || !slices.Equal(part.Shape, t.Shape[axis:axis+1]) {
			return bounds.Corruptf("expected a scale and a zero point for each of its %d channels", t.Shape[axis])
		}
		t.parts = append(t.parts, part)
	}
	scales, zeroPoints := t.parts[0].DType, t.parts[1].DType
	// PyTorch saves both schemes under one name, and goes by the zero points.
	switch {
	case scales.Kind() == format.KindFloat && zeroPoints.Kind() == format.KindFloat:
		scheme = perChannelFloat
	case scales.Kind() == format.KindFloat && zeroPoints.Kind() == format.KindInt:
		scheme = perChannel
	default:
		return bounds.Corruptf("scales of %s and zero points of %s are impossible", scales, zeroPoints)
	}
	t.Quantization = &format.Quantization{Scheme: scheme, Axis: int(axis)}
	return nil
}
