package gguf

import (
	"slices"

	"ndfs/format"
)

// dtypes is keyed by ggml_type. The gaps are types that were withdrawn.
var dtypes = map[uint32]string{
	0: "float32", 1: "float16", 28: "float64", 30: "bfloat16",
	24: "int8", 25: "int16", 26: "int32", 27: "int64",
	2: "q4_0", 3: "q4_1", 6: "q5_0", 7: "q5_1", 8: "q8_0", 9: "q8_1", 41: "q1_0", 42: "q2_0",
	10: "q2_k", 11: "q3_k", 12: "q4_k", 13: "q5_k", 14: "q6_k", 15: "q8_k",
	16: "iq2_xxs", 17: "iq2_xs", 18: "iq3_xxs", 19: "iq1_s", 20: "iq4_nl",
	21: "iq3_s", 22: "iq2_s", 23: "iq4_xs", 29: "iq1_m",
	34: "tq1_0", 35: "tq2_0", 39: "mxfp4", 40: "nvfp4",
}

// variants holds a second layout for the types that have two under one number. A fork of
// ggml gives q2_0 blocks of 128, and the Python package gives q8_1 two float32s.
var variants = map[string]string{"q2_0": "q2_0_g128", "q8_1": "q8_1_f32"}

// chooseVariants tells the layouts of a type apart by the room that its tensors have. A
// file has only one of them, so one tensor that fits only the variant decides for all.
// Offsets still count from the start of the data, which has the given size.
func (p *parser) chooseVariants(size int64) {
	starts := slices.Concat(p.starts, []int64{size})
	slices.Sort(starts)
	fills := func(offset, length int64) bool {
		next, _ := slices.BinarySearch(starts, offset+1)
		return next < len(starts) && starts[next]-offset >= length && starts[next]-offset-length < p.alignment
	}
	tensors, chosen := p.container.Tensors, map[format.DType]bool{}
	for _, t := range tensors {
		other, ok := variantOf(t)
		mayBeCut := t.Data.Offset+t.Data.Length > size
		if ok && !mayBeCut && fills(t.Data.Offset, other.Data.Length) && !fills(t.Data.Offset, t.Data.Length) {
			chosen[t.DType] = true
		}
	}
	for i, t := range tensors {
		if other, ok := variantOf(t); ok && chosen[t.DType] {
			tensors[i] = other
		}
	}
}

func variantOf(t format.Tensor) (_ format.Tensor, ok bool) {
	name, ok := variants[t.DType.String()]
	if !ok {
		return t, false
	}
	t.DType, _ = format.DTypeNamed(name)
	length, err := format.ByteSize(t.DType, t.Shape)
	t.Data.Length = length
	return t, err == nil
}
