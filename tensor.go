package ndfs

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"ndfs/format"
	"ndfs/internal/browse"
	"ndfs/internal/errkind"
	"ndfs/internal/export"
	"ndfs/internal/view"
)

// Tensor is a stored tensor, or a view of one. It never changes, and is safe for
// concurrent use. It can be read until its [Checkpoint] is closed.
type Tensor struct {
	info TensorInfo
	// named is false if the name was made up, so that a format may drop it.
	named    bool
	elements *elements
}

// TensorInfo describes a [Tensor].
type TensorInfo struct {
	Name  string
	DType format.DType
	Shape []int64
	// Bytes is the length of the elements that [Tensor.ReadAt] gives.
	Bytes int64
	// SameAs names an earlier tensor that is stored in the same bytes, if any.
	SameAs string
	// Sparse is "coo", "csr", "csc", "bsr", "bsc" or "row_sparse" for a tensor that is
	// stored so. It is read as a dense one, and the views "values", "indices" and
	// "indptr" give its parts.
	Sparse string
	// Quantization is set if the elements are integers that stand for real numbers.
	// The view "float32" gives those numbers.
	Quantization *Quantization
	// Placement is set if the stored tensor was saved as a DTensor. If it is then only one
	// rank's share, and not the whole, [Info.Warnings] names it.
	Placement *format.Placement
}

// Quantization says how a stored integer q stands for (q - zero point) * scale.
type Quantization struct {
	// Scheme is PyTorch's name, such as "per_tensor_affine".
	Scheme string
	// PerChannel is true if each index of the stored tensor's Axis has a scale and a
	// zero point of its own. Otherwise Scale and ZeroPoint apply to all elements.
	PerChannel bool
	Axis       int
	Scale      float64
	ZeroPoint  int64
}

// elements leads to a tensor's bytes. Tensors that differ only in name share it.
type elements struct {
	checkpoint *Checkpoint
	position   int
	ops        []string

	// The reader is made at the first read, since most tensors of a large
	// container may never be read.
	once   sync.Once
	reader reader
	err    error
}

func (e *elements) view() (view.View, view.Locator, error) {
	if err := e.checkpoint.checkOpen(); err != nil {
		return view.View{}, nil, err
	}
	return e.checkpoint.opened.View(e.position, e.ops)
}

func (e *elements) open() {
	v, locate, err := e.view()
	if e.err = err; err == nil {
		data, err := v.Open(view.Raw, locate)
		e.reader, e.err = newReader(data), err
	}
}

// Info describes the tensor.
func (t *Tensor) Info() TensorInfo {
	info := t.info
	info.Shape = append([]int64{}, info.Shape...)
	if q := info.Quantization; q != nil {
		info.Quantization = new(*q)
	}
	if p := info.Placement; p != nil {
		info.Placement = &format.Placement{Shape: slices.Clone(p.Shape), Mesh: slices.Clone(p.Mesh), Placements: slices.Clone(p.Placements)}
	}
	return info
}

// View returns the tensor after some operations, under the same name. It reads
// nothing. An operation is what follows an "@" in a path: a NumPy slice such as
// "0:128" or "3,::2", or a type to cast to, such as "float16". An operation that is
// malformed or impossible gives fs.ErrInvalid.
func (t *Tensor) View(ops ...string) (*Tensor, error) {
	if len(ops) == 0 {
		return t, nil
	}
	from := t.elements
	if err := from.checkpoint.checkOpen(); err != nil {
		return nil, err
	}
	derived := &elements{checkpoint: from.checkpoint, position: from.position, ops: slices.Concat(from.ops, ops)}
	v, _, err := derived.view()
	if err != nil {
		return nil, errkind.Invalidf("tensor %q: %w", t.info.Name, err)
	}
	info := TensorInfo{Name: t.info.Name, DType: v.DType(), Shape: v.Shape(), Bytes: v.Bytes(), Placement: t.info.Placement}
	if !slices.ContainsFunc(ops, isType) {
		info.Quantization = t.info.Quantization
	}
	return &Tensor{info, t.named, derived}, nil
}

func isType(op string) bool {
	_, ok := format.DTypeNamed(op)
	return ok
}

// Renamed returns the same tensor under another name, for [Client.Save].
func (t *Tensor) Renamed(name string) *Tensor {
	renamed := *t
	renamed.info.Name, renamed.named = name, true
	return &renamed
}

// ReadAt fills p with the bytes of the elements from the offset off, or fails. The
// elements are little-endian and in C order. The range must lie within
// [TensorInfo.Bytes]. A quantized tensor gives its blocks or integers as they are stored.
func (t *Tensor) ReadAt(ctx context.Context, p []byte, off int64) error {
	e := t.elements
	err := e.checkpoint.checkOpen()
	if err == nil {
		e.once.Do(e.open)
		err = e.err
	}
	if err == nil {
		err = e.reader.fill(ctx, p, off)
	}
	if err != nil {
		return fmt.Errorf("tensor %q: %w", t.info.Name, err)
	}
	return nil
}

// Concat returns tensors joined along their first axis. They must agree in type, and
// in all other axes. It reads nothing, and the result can be read until one of their
// checkpoints is closed.
func Concat(name string, tensors ...*Tensor) (*Tensor, error) {
	contents, sources, err := contentsOf(tensors)
	if err == nil {
		contents, err = export.Concat(contents, name)
	}
	if err != nil {
		return nil, err
	}
	return computed(contents, sources), nil
}

// computed returns the one tensor of contents, which is made from those of sources.
func computed(contents export.Contents, sources []*Checkpoint) *Tensor {
	hidden := newCheckpoint(browse.FromContents("", contents, nil)) // Save checks the sources
	hidden.sources = sources
	return hidden.tensors[0]
}

// contentsOf returns tensors as package export takes them, and the checkpoints that
// they are read from.
func contentsOf(tensors []*Tensor) (contents export.Contents, sources []*Checkpoint, err error) {
	for _, t := range tensors {
		v, locate, err := t.elements.view()
		if err != nil {
			return contents, nil, fmt.Errorf("tensor %q: %w", t.info.Name, err)
		}
		contents.Tensors = append(contents.Tensors, export.Tensor{Name: t.info.Name, View: v, Locate: locate})
		contents.Named = contents.Named || t.named
	}
	return contents, sourcesOf(tensors), nil
}

func sourcesOf(tensors []*Tensor) (sources []*Checkpoint) {
	seen := make(map[*Checkpoint]bool)
	for _, t := range tensors {
		for _, source := range t.elements.checkpoint.sources {
			if !seen[source] {
				sources, seen[source] = append(sources, source), true
			}
		}
	}
	return sources
}

// checkUnchanged confirms, once all reads are done, that they gave one version of each source.
func checkUnchanged(sources []*Checkpoint) error {
	for _, source := range sources {
		if err := source.opened.Check(); err != nil {
			return err
		}
	}
	return nil
}
