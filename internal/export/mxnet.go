package export

import (
	"encoding/binary"
	"math"
	"slices"

	"ndfs/format"
	"ndfs/internal/extent"
	"ndfs/internal/typecodes"
	"ndfs/internal/view"
)

const (
	listMagic    = 0x112
	recordV2     = 0xF993FAC9
	recordV3     = 0xF993FACA
	denseStorage = 0
	cpuDevice    = 1
)

var le = binary.LittleEndian

// layoutParams is what mx.nd.save writes for dense arrays on the CPU.
func layoutParams(c Contents) (extent.Extent, error) {
	// In V2 a rank of 0 means no array, and MXNet loads no mix of versions.
	version := uint32(recordV2)
	if slices.ContainsFunc(c.Tensors, func(t Tensor) bool { return len(t.View.Shape()) == 0 }) {
		version = recordV3
	}
	parts := []extent.Extent{extent.Bytes(appendUint64s(nil, listMagic, 0, int64(len(c.Tensors))))}
	for _, t := range c.Tensors {
		flag, ok := typecodes.MXNet.Code(t.View.DType().String())
		if !ok {
			return extent.Extent{}, t.refuseType("an MXNet file")
		}
		data, err := t.open(view.Raw)
		if err != nil {
			return extent.Extent{}, err
		}
		header := appendUint32s(nil, version, denseStorage, uint32(len(t.View.Shape())))
		header = appendUint64s(header, t.View.Shape()...)
		header = appendUint32s(header, cpuDevice, 0, flag)
		parts = append(parts, extent.Bytes(header), data)
	}
	return join(append(parts, extent.Bytes(nameTable(c)))...)
}

func nameTable(c Contents) []byte {
	if !c.Named {
		return appendUint64s(nil, 0)
	}
	table := appendUint64s(nil, int64(len(c.Tensors)))
	for _, t := range c.Tensors {
		table = append(appendUint64s(table, int64(len(t.Name))), t.Name...)
	}
	return table
}

// layoutMshadow writes generation 1 and float32: the file records neither, and
// those are what a reader assumes.
func layoutMshadow(c Contents) (extent.Extent, error) {
	t, err := only(c, "mshadow")
	if err != nil {
		return extent.Extent{}, err
	}
	shape := t.View.Shape()
	if t.View.DType() != format.Float32 {
		return extent.Extent{}, t.refuse("a .mshadow file holds float32, not %s: cast it with @float32, or save it as .npy", t.View.DType())
	}
	if len(shape) == 0 || slices.Max(shape) > math.MaxUint32 {
		return extent.Extent{}, t.refuse("a .mshadow file cannot hold shape %v", shape)
	}
	var header []byte
	for _, length := range slices.Backward(shape) {
		header = appendUint32s(header, uint32(length))
	}
	data, err := t.open(view.Raw)
	return extent.Join(extent.Bytes(header), data), err
}

func appendUint32s(b []byte, values ...uint32) []byte {
	for _, value := range values {
		b = le.AppendUint32(b, value)
	}
	return b
}

func appendUint64s(b []byte, values ...int64) []byte {
	for _, value := range values {
		b = le.AppendUint64(b, uint64(value))
	}
	return b
}
