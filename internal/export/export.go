// Package export writes tensors as one container, for .ndfs/as.* and ndfs save.
//
// Laying a container out reads nothing, and finds every reason to refuse it.
// Apart from npz, whose checksums depend on the data, a container is headers
// joined with the tensors' own extents, and costs no copy.
package export

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"ndfs/format"
	"ndfs/internal/extent"
	"ndfs/internal/readahead"
	"ndfs/internal/view"
)

// Tensor is a view, the name to give it, and the way to its bytes.
type Tensor struct {
	Name   string
	View   view.View
	Locate view.Locator
}

// Contents is what goes into a container.
type Contents struct {
	Tensors []Tensor
	// Named is false when the names are made up, and formats may drop them.
	Named bool
	// Metadata is a JSON object, or empty. Only safetensors has room for it.
	Metadata json.RawMessage

	// streamed is true when some tensors can only be read in order.
	streamed bool
}

// writer describes one format that can be written.
type writer struct {
	ending string
	// layout is nil for a format that must be written in order. It then has plan.
	layout func(Contents) (extent.Extent, error)
	plan   func(Contents) (File, error)
	// inTree offers the format as .ndfs/as.ENDING, which needs a layout.
	inTree bool
}

// writers is sorted by ending.
var writers = []writer{
	{ending: "mshadow", layout: layoutMshadow},
	{ending: "npy", layout: layoutNpy},
	{ending: "npz", plan: planNpz},
	{ending: "params", layout: layoutParams, inTree: true},
	{ending: "safetensors", layout: layoutSafetensors, inTree: true},
}

// Formats returns the endings, without dots, that Plan accepts.
func Formats() (endings []string) {
	for _, w := range writers {
		endings = append(endings, w.ending)
	}
	return endings
}

// TreeFormats returns those of the Formats that a tree offers for a whole container.
func TreeFormats() (endings []string) {
	for _, w := range writers {
		if w.inTree {
			endings = append(endings, w.ending)
		}
	}
	return endings
}

// writerOf returns the zero value for an unknown ending.
func writerOf(ext string) writer {
	if i := slices.IndexFunc(writers, func(w writer) bool { return w.ending == ext }); i >= 0 {
		return writers[i]
	}
	return writer{}
}

// Layout returns the container as an extent, for a format that allows this.
func Layout(ext string, c Contents) (extent.Extent, error) {
	layout := writerOf(ext).layout
	if layout == nil {
		return extent.Extent{}, fmt.Errorf("no container ends in .%s", ext)
	}
	return layout(c)
}

// File is a container that is ready to be written from start to end.
type File struct {
	// Size is exact, except for a few bytes a member in an npz of over 4 GiB.
	Size  int64
	write func(context.Context, io.Writer) error
}

// Plan returns the container for any of the Formats.
func Plan(ext string, c Contents) (File, error) {
	if c.Named {
		if err := checkDistinct(c.Tensors); err != nil {
			return File{}, err
		}
	}
	if plan := writerOf(ext).plan; plan != nil {
		return plan(c)
	}
	whole, err := Layout(ext, c)
	return fileOf(whole), err
}

func fileOf(whole extent.Extent) File {
	return File{whole.Length, func(ctx context.Context, w io.Writer) error { return readahead.Copy(ctx, w, whole) }}
}

// CopyTo writes the file. w must use the bytes on the calling goroutine.
func (f File) CopyTo(ctx context.Context, w io.Writer) error {
	// Headers and small tensors are gathered; larger pieces pass straight through.
	buffered := bufio.NewWriterSize(w, 32<<10)
	if err := f.write(ctx, buffered); err != nil {
		return err
	}
	return buffered.Flush()
}

func (t Tensor) open(enc view.Encoding) (extent.Extent, error) {
	data, err := t.View.Open(enc, t.Locate)
	if err != nil {
		return data, t.refuse("%w", err)
	}
	return data, nil
}

func (t Tensor) refuse(reason string, args ...any) error {
	return fmt.Errorf("tensor %q: %w", t.Name, fmt.Errorf(reason, args...))
}

// refuseType is for a format that lacks the tensor's type.
func (t Tensor) refuseType(file string) error {
	advice := "save it as .npz"
	if dtype := t.View.DType(); hasScaledBlocks(dtype) {
		advice = "cast it, as NAME@float16.npy or .ndfs/as@float16.safetensors does"
	} else if dtype.Kind() == format.KindPacked {
		advice = "cast it, as NAME@float16.npy does"
	}
	return t.refuse("%s cannot hold %s: %s", file, t.View.DType(), advice)
}

func checkDistinct(tensors []Tensor) error {
	seen := make(map[string]bool, len(tensors))
	for _, t := range tensors {
		if seen[t.Name] {
			return fmt.Errorf("two tensors are named %q: choose one of them, or save a list without names", t.Name)
		}
		seen[t.Name] = true
	}
	return nil
}

// join is extent.Join for parts whose sum may overflow, as that of sparse or
// expanded tensors can.
func join(parts ...extent.Extent) (extent.Extent, error) {
	room := int64(math.MaxInt64 / 2)
	for _, part := range parts {
		if room -= part.Length; room < 0 {
			return extent.Extent{}, errors.New("the tensors together are too large for a file")
		}
	}
	return extent.Join(parts...), nil
}
