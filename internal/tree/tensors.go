package tree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ndfs/internal/catalog"
	"ndfs/internal/extent"
	"ndfs/internal/view"
	"ndfs/remote"
)

// listedEnding is the ending of a tensor's file in a listing. Files with other endings
// can be looked up, but are not listed.
const listedEnding = ".npy"

// tensors is the contents of a container of tensors.
type tensors struct {
	container *Container
	index     *catalog.Index
	stems     *stems
}

func newTensors(c *Container, ix *catalog.Index) *tensors {
	named, _ := catalog.Memo(ix, "stems", func() (*stems, error) { return stemsOf(ix.Tensors), nil })
	return &tensors{c, ix, named}
}

func (t *tensors) files() []remote.Info { return t.index.Files }

func (t *tensors) attr(parent ID, name string, size int64) Attr {
	return Attr{ID: parent.Child(name, t.index.Version), Size: size, ModTime: t.index.ModTime}
}

func (t *tensors) list() Listing {
	return Listing{len(t.index.Tensors), func(position int) Entry {
		name := t.stems.inOrder[position] + listedEnding
		node, _ := t.file(name, t.wholeView(position), view.Npy) // any tensor can be an npy file
		return Entry{name, node}
	}}
}

func (t *tensors) lookup(_ context.Context, name string) (Node, error) {
	dot := strings.LastIndexByte(name, '.')
	encoding, known := view.EncodingOf(name[dot+1:])
	if dot < 0 || !known {
		const endings = "a tensor's file ends in .npy, .raw or .txt"
		if _, isStem := t.stems.positions[name]; isStem || strings.Contains(name, "@") {
			return nil, impossible(t.container.urlOf(name), errors.New(endings))
		}
		return nil, notFound(t.container.urlOf(name) + " (" + endings + ")")
	}
	found, err := t.find(name[:dot], name)
	if err != nil {
		return nil, err
	}
	return t.file(name, found, encoding)
}

// tensorView is a tensor with zero or more operations applied, such as slices and
// casts.
type tensorView struct {
	position int
	view     view.View
	// ops is the operations as the user wrote them, or empty.
	ops string
}

func (t *tensors) wholeView(position int) tensorView {
	return tensorView{position: position, view: view.Of(&t.index.Tensors[position])}
}

// find returns the view for spec, which has the form STEM[@OP]…. fullName is the name
// that the user asked for, and is used only in errors.
func (t *tensors) find(spec, fullName string) (tensorView, error) {
	stem, ops, hasOps := strings.Cut(spec, "@")
	position, ok := t.stems.positions[stem]
	if !ok {
		return tensorView{}, notFound(fmt.Sprintf("%s: no tensor has the stem %q%s", t.container.urlOf(fullName), stem, t.adviceFor(stem)))
	}
	found := t.wholeView(position)
	if !hasOps {
		return found, nil
	}
	found.ops = ops
	for op := range strings.SplitSeq(ops, "@") {
		var err error
		if found.view, err = found.view.Apply(op); err != nil {
			return tensorView{}, impossible(t.container.urlOf(fullName), err)
		}
	}
	return found, nil
}

// adviceFor says what may have been meant by a stem that no tensor has.
func (t *tensors) adviceFor(stem string) string {
	for _, meant := range []string{escape(stem), strings.TrimSuffix(stem, listedEnding)} {
		if _, ok := t.stems.positions[meant]; ok {
			return fmt.Sprintf(", but one has %q", meant)
		}
	}
	for _, skipped := range t.index.Skipped {
		if escape(skipped.Name) == stem {
			return fmt.Sprintf(", because that entry is skipped (%s)", skipped.Reason)
		}
	}
	return " (`ndfs ls` of the container lists its tensors)"
}

func (t *tensors) file(name string, c tensorView, encoding view.Encoding) (Node, error) {
	size, err := c.view.Size(encoding)
	if err != nil {
		return nil, impossible(t.container.urlOf(name), err)
	}
	return &TensorFile{t.attr(t.container.ID, name, size), t, c, encoding}, nil
}

func (t *tensors) verify(ctx context.Context, progress func(n int64)) error {
	if err := t.index.Verify(ctx, progress); err != nil {
		return err
	}
	reader := t.index.Open()
	defer reader.Close()
	for i := range t.index.Tensors {
		if err := view.CheckIndices(ctx, &t.index.Tensors[i], reader.Locate); err != nil {
			return fmt.Errorf("%s: %w", t.container.URL(), err)
		}
	}
	return nil
}

// TensorFile is a tensor, or a view of one, as a file.
type TensorFile struct {
	Attr
	tensors    *tensors
	tensorView tensorView
	encoding   view.Encoding
}

// View returns the view that the file holds.
func (f *TensorFile) View() view.View { return f.tensorView.view }

// Open implements File.
func (f *TensorFile) Open(context.Context) (*Handle, error) {
	ix := f.tensors.index
	reader := ix.Open()
	content, err := f.tensorView.view.Open(f.encoding, reader.Locate)
	handle, err := startReading(reader, content, err)
	// Only an open of a whole tensor counts towards prefetching the container. A
	// program that opens a slice probably wants only that slice.
	if err == nil && slices.Equal(f.tensorView.view.Shape(), ix.Tensors[f.tensorView.position].Shape) {
		ix.NoteOpen(f.tensorView.position, handle.Ahead)
	}
	return handle, err
}

// startReading returns a handle for content, and starts read-ahead. It takes ownership
// of reader: the handle closes it. If err is not nil or reader has failed,
// startReading closes reader and returns the error.
func startReading(reader *catalog.Reader, content extent.Extent, err error) (*Handle, error) {
	if err = cmp.Or(reader.Check(), err); err != nil {
		reader.Close()
		return nil, err
	}
	handle := newHandle(content, reader.Close)
	handle.Ahead.Start()
	return handle, nil
}
