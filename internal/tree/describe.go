package tree

import (
	"bytes"
	"encoding/json"

	"ndfs/format"
	"ndfs/internal/catalog"
)

const descriptionVersion = 1

// Description is the content of index.json.
type Description struct {
	Version  int              `json:"version"`
	Format   string           `json:"format"`
	Named    bool             `json:"named"`
	Metadata json.RawMessage  `json:"metadata"`
	Skipped  []format.Skipped `json:"skipped"`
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
	// Sparse is "row_sparse" or "csr" for a sparse tensor, and empty for a dense one.
	Sparse string `json:"sparse,omitempty"`
}

// newDescription returns an empty description. Its lists and metadata are not nil, so
// that they are not encoded as null.
func newDescription(formatName string) Description {
	return Description{
		Version: descriptionVersion, Format: formatName,
		Metadata: json.RawMessage("{}"), Skipped: []format.Skipped{}, Tensors: []DescribedTensor{},
	}
}

// JSON returns the text of index.json.
func (d Description) JSON() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(d)
	return text.Bytes(), err
}

func (t *tensors) describe() Description {
	d := newDescription(t.index.Format)
	d.Named, d.Skipped = t.index.Named, append(d.Skipped, t.index.Skipped...)
	if len(t.index.Metadata) > 0 {
		d.Metadata = t.index.Metadata
	}
	d.Tensors = make([]DescribedTensor, len(t.index.Tensors))
	for i := range d.Tensors {
		tensor := &t.index.Tensors[i]
		d.Tensors[i] = DescribedTensor{
			Name: tensor.Name, File: t.stems.inOrder[i] + listedEnding, DType: tensor.DType.String(),
			Shape: append([]int64{}, tensor.Shape...), Bytes: tensor.Bytes(), SameAs: tensor.SameAs, Sparse: sparseFormat(tensor),
		}
	}
	return d
}

// Describe returns the description of a selection whose tensors are all in the named
// file.
func (s *Selection) Describe(file string) Description {
	d := newDescription(s.Format)
	d.Named = s.Named
	for _, t := range s.Tensors {
		d.Tensors = append(d.Tensors, DescribedTensor{
			Name: t.Name, File: file, DType: t.View.DType().String(), Shape: append([]int64{}, t.View.Shape()...), Bytes: t.View.Bytes(),
		})
	}
	return d
}

func sparseFormat(tensor *format.Tensor) string {
	switch {
	case tensor.Sparse == nil:
		return ""
	case tensor.Sparse.Indptr == nil:
		return "row_sparse"
	}
	return "csr"
}

// indexFile returns index.json. Only its size is cached. The text is generated at each
// open, because it can take more memory than the index.
func (t *tensors) indexFile(parent ID) (Node, error) {
	content := func() ([]byte, error) { return t.describe().JSON() }
	size, err := catalog.Memo(t.index, indexName, func() (int, error) {
		text, err := content()
		return len(text), err
	})
	if err != nil {
		return nil, unreadable(err)
	}
	return generatedFile{t.attr(parent, indexName, int64(size)), content}, nil
}
