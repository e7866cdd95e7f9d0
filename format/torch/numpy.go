package torch

import (
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"strconv"

	"ndfs/format/internal/pickle"
)

// numpyScalar decodes the arguments (dtype, bytes) of a NumPy scalar. Training
// scripts often save one by accident, such as a best accuracy or a learning rate.
func numpyScalar(args []pickle.Value) pickle.Value {
	const unknown = skipReason("a NumPy scalar that is not a plain number")
	dtype, ok := at(args, 0).(*pickle.Object)
	stored := scalarBytes(at(args, 1))
	if !ok || len(stored) == 0 {
		return unknown
	}
	if at(itemsOf(dtype.State), 1) == ">" {
		slices.Reverse(stored)
	}
	var wide [8]byte
	copy(wide[:], stored)
	bits, unused := binary.LittleEndian.Uint64(wide[:]), 64-8*len(stored)
	switch code, size := at(dtype.Args, 0), strconv.Itoa(len(stored)); {
	case code == "b1":
		return bits != 0
	case code == "i"+size:
		return int64(bits<<unused) >> unused
	case code == "u"+size:
		return new(big.Int).SetUint64(bits)
	case code == "f4" && size == "4":
		return float64(math.Float32frombits(uint32(bits)))
	case code == "f8" && size == "8":
		return math.Float64frombits(bits)
	}
	return unknown
}

// scalarBytes returns the bytes of a scalar, which each pickle protocol encodes
// differently. It returns nil if there are more than eight.
func scalarBytes(value pickle.Value) (stored []byte) {
	const most = 8
	switch value := value.(type) {
	case pickle.Bytes:
		stored = []byte(value[:min(len(value), most+1)])
	case string:
		stored = []byte(value[:min(len(value), most+1)])
	case *pickle.Object:
		if text, ok := at(value.Args, 0).(string); ok && len(text) <= 2*most && classOf(value) == "_codecs.encode" {
			for _, latin1 := range text {
				stored = append(stored, byte(latin1))
			}
		}
	}
	if len(stored) > most {
		return nil
	}
	return stored
}
