package tree

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"

	"ndfs/format"
	"ndfs/internal/catalog"
	"ndfs/internal/text"
)

const descriptionVersion = 1

// Description is the content of index.json.
type Description struct {
	Version  int              `json:"version"`
	Format   string           `json:"format"`
	Named    bool             `json:"named"`
	Metadata json.RawMessage  `json:"metadata"`
	Skipped  []format.Skipped `json:"skipped"`
	Warnings []format.Warning `json:"warnings"`
	// Records is set for a file of records, which has no tensors.
	Records *int              `json:"records,omitempty"`
	Tensors []DescribedTensor `json:"tensors"`
}

// DescribedTensor is the entry for one tensor in index.json.
type DescribedTensor struct {
	Name   string  `json:"name"`
	File   string  `json:"file"`
	DType  string  `json:"dtype"`
	Shape  []int64 `json:"shape"`
	Bytes  int64   `json:"bytes"`
	SameAs string  `json:"same_as,omitempty"`
	// Sparse is the layout of a sparse tensor, and empty for a dense one.
	Sparse       string            `json:"sparse,omitempty"`
	Quantization *Quantization     `json:"quantization,omitempty"`
	Placement    *format.Placement `json:"placement,omitempty"`
}

// Quantization is what the index alone says of a format.Quantization.
type Quantization struct {
	Scheme string
	// PerChannel is true if Axis applies, and false if Scale and ZeroPoint do.
	PerChannel bool
	Axis       int
	Scale      float64
	ZeroPoint  int64
}

func describeQuantization(q *format.Quantization) *Quantization {
	if q == nil {
		return nil
	}
	return &Quantization{q.Scheme, q.Scales != nil, q.Axis, q.Scale, q.ZeroPoint}
}

// MarshalJSON gives only the fields that apply. A scale that is not finite is a string.
func (q *Quantization) MarshalJSON() ([]byte, error) {
	fields := map[string]any{"scheme": q.Scheme, "scale": q.Scale, "zero_point": q.ZeroPoint}
	if q.PerChannel {
		fields = map[string]any{"scheme": q.Scheme, "axis": q.Axis}
	} else if math.IsNaN(q.Scale) || math.IsInf(q.Scale, 0) {
		fields["scale"] = fmt.Sprint(q.Scale)
	}
	return json.Marshal(fields)
}

func newDescription(formatName string) Description {
	return Description{Version: descriptionVersion, Format: formatName}
}

// JSON returns the text of index.json, which has no nulls.
func (d Description) JSON() ([]byte, error) {
	if len(d.Metadata) == 0 {
		d.Metadata = json.RawMessage("{}")
	}
	d.Skipped, d.Warnings = notNil(d.Skipped), notNil(d.Warnings)
	d.Tensors = append([]DescribedTensor{}, d.Tensors...)
	for i := range d.Tensors {
		t := &d.Tensors[i]
		if t.Shape = notNil(t.Shape); t.Placement != nil {
			t.Placement = &format.Placement{Shape: notNil(t.Placement.Shape), Mesh: notNil(t.Placement.Mesh), Placements: notNil(t.Placement.Placements)}
		}
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(d)
	return text.EscapeJSON(encoded.Bytes()), err
}

func notNil[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func (t *tensors) describe() Description {
	d := newDescription(t.index.Format)
	d.Named, d.Metadata, d.Skipped, d.Warnings = t.index.Named, t.index.Metadata, t.index.Skipped, t.index.Warnings
	d.Tensors = make([]DescribedTensor, len(t.index.Tensors))
	for i := range d.Tensors {
		tensor := &t.index.Tensors[i]
		d.Tensors[i] = DescribedTensor{
			Name: tensor.Name, File: t.stems.inOrder[i] + listedEnding, DType: tensor.DType.String(),
			Shape: tensor.Shape, Bytes: tensor.Bytes(), SameAs: tensor.SameAs,
			Quantization: describeQuantization(tensor.Quantization), Placement: tensor.Placement,
		}
		if tensor.Sparse != nil {
			d.Tensors[i].Sparse = tensor.Sparse.Format()
		}
	}
	return d
}

// Describe returns the description of a selection whose tensors are all in the named
// file.
func (s *Selection) Describe(file string) Description {
	d := newDescription(s.Format)
	d.Named, d.Skipped, d.Warnings = s.Named, s.Skipped, s.Warnings
	for _, t := range s.Tensors {
		described := DescribedTensor{
			Name: t.Name, File: file, DType: t.View.DType().String(), Shape: t.View.Shape(), Bytes: t.View.Bytes(),
			Quantization: describeQuantization(t.View.Quantization()), Placement: t.Placement,
		}
		if t.Sparse != nil {
			described.Sparse = t.Sparse.Format()
		}
		d.Tensors = append(d.Tensors, described)
	}
	return d
}

// indexFile returns index.json. Only its size is cached. The text is generated at each
// open, because it can take more memory than the index.
func (t *tensors) indexFile(parent ID) (Node, error) {
	content := func() ([]byte, error) { return t.describe().JSON() }
	size, err := catalog.Memo(t.index, indexName, func() (int, error) {
		encoded, err := content()
		return len(encoded), err
	})
	if err != nil {
		return nil, unreadable(err)
	}
	return generatedFile{t.attr(parent, indexName, int64(size)), content}, nil
}
