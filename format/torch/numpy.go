package torch

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/pickle"
	"ndfs/internal/typecodes"
)

// The state of an array, and the arguments of _frombuffer.
const (
	arrayShape = 1 + iota
	arrayDType
	arrayFortran
	arrayData
	arrayFields
)

const (
	bufferData = iota
	bufferDType
	bufferShape
	bufferOrder
	bufferAxes
)

// typeCode returns the code of a pickled numpy.dtype, such as "f4". For a type of
// ml_dtypes it is that type's name.
func typeCode(dtype pickle.Value) string {
	code := at(callOf(dtype).Args, 0)
	if text, ok := code.(string); ok {
		return text
	}
	return globalOf(code).Name
}

func isBigEndian(dtype pickle.Value) bool { return at(itemsOf(callOf(dtype).State), 1) == ">" }

// isArrayOfOthers reports whether a call makes an array of objects, strings or times,
// which is no tensor.
func isArrayOfOthers(call *pickle.Object) bool {
	code := typeCode(at(itemsOf(call.State), arrayDType))
	if globalOf(call.Callable).Name == "_frombuffer" {
		code = typeCode(at(call.Args, bufferDType))
	}
	return strings.IndexAny(code, "OSUTMm") == 0
}

func (r *interpreter) array(call *pickle.Object) (pickle.Value, error) {
	state := itemsOf(call.State)
	if isArrayOfOthers(call) {
		return r.arrayOfOthers(call, at(state, arrayDType), at(state, arrayData))
	}
	if len(state) != arrayFields {
		return skip{reason: "a NumPy array of class " + nameOf(at(call.Args, 0))}, nil
	}
	// Python 2 pickles the order as a number.
	fortran := state[arrayFortran] == true || state[arrayFortran] == int64(1)
	return r.arrayOf(state[arrayData], state[arrayDType], state[arrayShape], fortran)
}

// arrayOfOthers lists the tensors in an array of objects under their positions in C order.
func (r *interpreter) arrayOfOthers(call *pickle.Object, dtype, data pickle.Value) (pickle.Value, error) {
	holds, err := r.holdsTensor(call)
	if !holds {
		return skip{reason: fmt.Sprintf("a NumPy array of type %.40q", typeCode(dtype)), noTensor: true}, err
	}
	return &object{class: "numpy.ndarray", entries: r.stateEntries(data)}, nil
}

// arrayFromBuffer reads an array of pickle protocol 5.
func (r *interpreter) arrayFromBuffer(call *pickle.Object) (pickle.Value, error) {
	args := call.Args
	if isArrayOfOthers(call) {
		return r.arrayOfOthers(call, at(args, bufferDType), nil)
	}
	value, err := r.arrayOf(at(args, bufferData), at(args, bufferDType), at(args, bufferShape), at(args, bufferOrder) == "F")
	t, ok := value.(*tensor)
	if !ok || at(args, bufferOrder) != "K" || at(args, bufferAxes) == nil {
		return value, err
	}
	axes, err := sizes(at(args, bufferAxes), "axes")
	if err != nil {
		return nil, err
	}
	return t, t.transpose(axes)
}

func (r *interpreter) arrayOf(data, dtype, shape pickle.Value, fortran bool) (_ pickle.Value, err error) {
	t, code := &tensor{}, typeCode(dtype)
	name := typecodes.Npy.Name(code)
	if globalOf(at(callOf(dtype).Args, 0)).Module == "ml_dtypes" {
		name = code
	} else if strings.HasPrefix(code, "V") {
		name = "" // a record, although it may have the size of a bfloat16
	}
	var ok bool
	if t.DType, ok = dtypeNamed(name); !ok || t.DType.Kind() == format.KindPacked {
		return skip{reason: fmt.Sprintf("a NumPy array of type %.40q", code)}, nil
	}
	if t.Shape, err = sizes(shape, "shape"); err != nil {
		return nil, err
	}
	if t.Data.Length, err = format.ByteSize(t.DType, t.Shape); err != nil {
		return nil, err
	}
	elements, ok := payloadOf(data)
	if !ok {
		return nil, bounds.Corruptf("expected the bytes of a NumPy array")
	}
	if t.storage, err = r.storageOf(elements, t.Data.Length); err != nil {
		return nil, err
	}
	t.storage.bigEndian = isBigEndian(dtype)
	if !fortran {
		return t, nil
	}
	slices.Reverse(t.Shape)
	axes := make([]int64, len(t.Shape))
	for i := range axes {
		axes[i] = int64(len(axes) - 1 - i)
	}
	return t, t.transpose(axes)
}

// strides returns the tensor's strides in a new slice, even for C order.
func (t *tensor) strides() []int64 {
	if t.Strides != nil {
		return slices.Clone(t.Strides)
	}
	strides, dense := make([]int64, len(t.Shape)), int64(1)
	for axis, length := range slices.Backward(t.Shape) {
		strides[axis] = dense
		dense *= length
	}
	return strides
}

// transpose is numpy.transpose.
func (t *tensor) transpose(axes []int64) error {
	sorted := slices.Compact(slices.Sorted(slices.Values(axes)))
	if rank := len(t.Shape); len(axes) != rank || len(sorted) != rank || rank > 0 && sorted[rank-1] != int64(rank-1) {
		return bounds.Corruptf("axes %v do not suit shape %v", axes, t.Shape)
	}
	before, shape, strides := t.strides(), make([]int64, len(axes)), make([]int64, len(axes))
	for i, axis := range axes {
		shape[i], strides[i] = t.Shape[axis], before[axis]
	}
	if t.Shape = shape; t.Data.Length > 0 {
		t.Strides = normalizeStrides(shape, strides)
	}
	return nil
}

// tensorFromArray reads (array, dtype, device, requires_grad), which is how an older
// PyTorch saved a tensor from a TPU.
func (r *interpreter) tensorFromArray(call *pickle.Object) (pickle.Value, error) {
	array, err := r.part(at(call.Args, 0))
	if array == nil {
		return skip{reason: "a tensor whose NumPy array cannot be read"}, err
	}
	switch dtype := globalOf(at(call.Args, 1)).Name; {
	case dtype == array.DType.String():
		return array, nil
	case dtype == format.BFloat16.String() && array.DType == format.Float32:
		return upperHalves(array), nil
	default:
		return skip{reason: fmt.Sprintf("a tensor of type torch.%s that is stored as %s", dtype, array.DType)}, nil
	}
}

// upperHalves returns the bfloat16 tensor that PyTorch widened to float32, since NumPy
// lacks that type. Each element is the upper half of its float32.
func upperHalves(wide *tensor) *tensor {
	t := *wide
	if t.DType = format.BFloat16; t.Data.Length == 0 {
		return &t
	}
	half, strides := format.BFloat16.Size(), wide.strides()
	for axis := range strides {
		strides[axis] *= 2
	}
	t.Strides = normalizeStrides(t.Shape, strides)
	if t.Data.Length -= half; !t.storage.bigEndian {
		t.Data.Offset += half
	}
	return &t
}

// numpyScalar decodes the arguments (dtype, bytes) of a NumPy scalar. Training
// scripts often save one by accident, such as a best accuracy or a learning rate.
func (r *interpreter) numpyScalar(args []pickle.Value) (pickle.Value, error) {
	const mostBytes = 8
	unknown := skip{reason: "a NumPy scalar that is not a plain number", noTensor: true}
	data, ok := payloadOf(at(args, 1))
	if !ok {
		return unknown, nil
	}
	stored, err := r.source.head(data, 2*(mostBytes+1))
	if len(stored) == 0 || len(stored) > mostBytes {
		return unknown, err
	}
	if isBigEndian(at(args, 0)) {
		slices.Reverse(stored)
	}
	var wide [mostBytes]byte
	copy(wide[:], stored)
	bits, unused := binary.LittleEndian.Uint64(wide[:]), 64-8*len(stored)
	switch code, size := typeCode(at(args, 0)), strconv.Itoa(len(stored)); {
	case code == "b1":
		return bits != 0, nil
	case code == "i"+size:
		return int64(bits<<unused) >> unused, nil
	case code == "u"+size:
		return new(big.Int).SetUint64(bits), nil
	case code == "f4" && size == "4":
		return float64(math.Float32frombits(uint32(bits))), nil
	case code == "f8" && size == "8":
		return math.Float64frombits(bits), nil
	}
	return unknown, nil
}
