package tree

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"ndfs/format"
	"ndfs/internal/export"
	"ndfs/internal/extent"
	"ndfs/internal/formats"
	"ndfs/internal/view"
)

// ErrNoTensors is returned by Select for a node that cannot hold tensors.
var ErrNoTensors = errors.New("not a container or a tensor")

// Selection is some or all tensors of one version of a container. Locate gives their
// bytes, and keeps the files open. The caller must call Close.
type Selection struct {
	// URL and Version together identify the container's bytes.
	URL, Version string
	Format       string
	// Named is false when the container stores no names.
	Named bool
	// Whole is true if the whole container was selected, and false if tensors were
	// selected by name.
	Whole bool
	// Metadata is the container's, however few of its tensors were selected.
	Metadata json.RawMessage
	Tensors  []Selected
	// Skipped and Warnings are the container's. If Whole is false, there are only the
	// skipped entries that a pattern matches, and the warnings about the selected tensors.
	Skipped  []format.Skipped
	Warnings []format.Warning
	Locate   view.Locator
	// Check returns an error unless all bytes read or pinned so far belong to this
	// version.
	Check func() error
	// Close releases the files. Loans and pins stay valid.
	Close func()

	structure json.RawMessage
}

// Selected is a tensor or a view of one.
type Selected struct {
	// Name is the stored name.
	Name string
	View view.View
	// Identity is equal for two tensors of a container exactly when they are tied (they
	// share their stored bytes) and have the same operations.
	Identity string
	// Placement is that of the stored tensor.
	Placement *format.Placement
	// Sparse is set if the view is all of a sparse tensor.
	Sparse *format.Sparse
	// Spec is the view in the form STEM[@OP]…, unless the whole container was selected.
	Spec string

	byPattern bool
}

// Contents returns the selection as the input of a conversion.
func (s *Selection) Contents() export.Contents {
	contents := export.Contents{Named: s.Named, Metadata: s.Metadata, Tensors: make([]export.Tensor, len(s.Tensors))}
	for i, t := range s.Tensors {
		contents.Tensors[i] = export.Tensor{Name: t.Name, View: t.View, Locate: s.Locate}
	}
	return contents
}

// SkipStrings moves the arrays of strings to Skipped, for a reader that has no such type.
// It keeps those that were asked for by their own names.
func (s *Selection) SkipStrings(why string) {
	s.Skipped = slices.Clip(s.Skipped) // it is the index's
	s.Tensors = slices.DeleteFunc(s.Tensors, func(t Selected) bool {
		skip := t.View.DType().Kind() == format.KindString && (s.Whole || t.byPattern)
		if skip {
			s.Skipped = append(s.Skipped, format.Skipped{Name: t.Name, Reason: why, NoTensor: true})
		}
		return skip
	})
}

// Select returns the tensors of a node. For a container, each name is a stem, a stored
// name or a pattern, with any operations, and nil selects all tensors. A tensor's file gives
// that one tensor. Any other file is parsed as a container, and a folder stands for its
// checkpoint.
func (t *Tree) Select(ctx context.Context, node Node, names []string) (*Selection, error) {
	node, err := CheckpointOf(ctx, node)
	if err != nil {
		return nil, err
	}
	switch node := AsContainer(node).(type) {
	case *Container:
		current, err := node.contents(ctx)
		if err != nil {
			return nil, err
		}
		all, ok := current.(*tensors)
		if !ok {
			return nil, fmt.Errorf("%s: %w", node.URL(), formats.ErrRecords)
		}
		return all.selectByName(names)
	case *TensorFile:
		if names == nil {
			return node.tensors.selectOnly([]picked{{node.tensorView, false}}), nil
		}
	case File:
		if names == nil {
			return t.selectGenerated(ctx, node)
		}
	default:
		return nil, ErrNoTensors
	}
	return nil, errors.New("names choose among the tensors of a container, and this is a file within one")
}

func (t *tensors) selectByName(names []string) (*Selection, error) {
	if names == nil {
		reader := t.index.Open()
		all := t.selectAll(reader.Locate)
		all.Check, all.Close = reader.Check, reader.Close
		return all, nil
	}
	wanted, skipped, err := t.pick(names)
	if err != nil {
		return nil, err
	}
	s := t.selectOnly(wanted)
	s.Skipped = skipped
	return s, nil
}

func (t *tensors) newSelection(locate view.Locator) *Selection {
	return &Selection{
		URL: t.container.URL(), Version: t.index.Version, Format: t.index.Format, Named: t.index.Named, Locate: locate,
		Metadata: t.index.Metadata, structure: t.index.Structure,
	}
}

func (t *tensors) selectAll(locate view.Locator) *Selection {
	s := t.newSelection(locate)
	s.Whole, s.Skipped, s.Warnings = true, t.index.Skipped, t.index.Warnings
	s.Tensors = make([]Selected, len(t.index.Tensors))
	for position := range s.Tensors {
		s.Tensors[position] = t.selected(t.wholeView(position))
	}
	return s
}

func (t *tensors) selectOnly(wanted []picked) *Selection {
	reader := t.index.Open()
	s := t.newSelection(reader.Locate)
	s.Check, s.Close = reader.Check, reader.Close
	names := make(map[string]bool)
	for _, c := range wanted {
		selected := t.selected(c.tensorView)
		selected.Spec, selected.byPattern = t.spec(c.tensorView), c.byPattern
		s.Tensors = append(s.Tensors, selected)
		names[t.index.Tensors[c.position].Name] = true
	}
	for _, w := range t.index.Warnings {
		if names[w.Name] {
			s.Warnings = append(s.Warnings, w)
		}
	}
	return s
}

func (t *tensors) selected(c tensorView) Selected {
	tensor, identity := &t.index.Tensors[c.position], t.stems.inOrder[c.position]
	if first, ok := t.stems.positions[escape(tensor.SameAs)]; ok && sameBytes(tensor, &t.index.Tensors[first]) {
		identity = t.stems.inOrder[first]
	}
	if c.ops != "" {
		identity += "@" + c.ops
	}
	s := Selected{Name: tensor.Name, View: c.view, Identity: identity, Placement: tensor.Placement}
	if c.ops == "" {
		s.Sparse = tensor.Sparse
	}
	return s
}

// sameBytes reports whether two tensors read the same stored bytes in the same way.
// SameAs alone does not prove that, because a later tensor may have the same name.
func sameBytes(a, b *format.Tensor) bool {
	sameSpan := func(x, y *format.Span) bool { return *x == *y }
	return a.DType == b.DType && slices.Equal(a.Shape, b.Shape) && slices.Equal(a.Strides, b.Strides) &&
		slices.EqualFunc(slices.Collect(a.Spans()), slices.Collect(b.Spans()), sameSpan) &&
		reflect.DeepEqual(describeQuantization(a.Quantization), describeQuantization(b.Quantization))
}

// selectGenerated parses a file that the tree generates, such as as.safetensors.
func (t *Tree) selectGenerated(ctx context.Context, file File) (*Selection, error) {
	handle, err := file.Open(ctx)
	if err != nil {
		return nil, err
	}
	container, err := t.catalog.Parse("", handle.Reader(ctx), handle.Length)
	if err == nil && len(container.Members) > 0 {
		err = fmt.Errorf("an archive within a container must be copied out first: %w", format.ErrUnsupported)
	}
	if err != nil {
		handle.Close()
		return nil, err
	}
	s := &Selection{
		Version: fmt.Sprintf("%x", file.Stat().ID), Format: container.Format, Named: container.Named, Whole: true, Metadata: container.Metadata,
		Locate: func(span format.Span) extent.Extent { return handle.Slice(span.Offset, span.Length) },
		Check:  func() error { return nil }, // every read uses a loan, and loans check the version
		Close:  handle.Close,
	}
	s.Skipped, s.Warnings = container.Skipped, container.Warnings
	for i, stem := range stemsOf(container.Tensors).inOrder {
		s.Tensors = append(s.Tensors, Selected{Name: container.Tensors[i].Name, View: view.Of(&container.Tensors[i]), Identity: stem})
	}
	if converted, ok := file.(*convertedFile); ok {
		source := converted.source()
		s.Skipped, s.Warnings = source.Skipped, source.copyWarnings()
	}
	return s, nil
}
