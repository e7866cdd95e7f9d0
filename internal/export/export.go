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
	"maps"
	"math"
	"slices"

	"ndfs/internal/extent"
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

var layouts = map[string]func(Contents) (extent.Extent, error){
	"safetensors": layoutSafetensors,
	"params":      layoutParams,
	"npy":         layoutNpy,
	"mshadow":     layoutMshadow,
}

// Formats returns the endings, without dots, that Plan accepts.
func Formats() []string {
	return slices.Sorted(slices.Values(append(slices.Collect(maps.Keys(layouts)), "npz")))
}

// Layout returns the container for any of the Formats but npz.
func Layout(ext string, c Contents) (extent.Extent, error) {
	layout, ok := layouts[ext]
	if !ok {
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
	if ext == "npz" {
		return planNpz(c)
	}
	whole, err := Layout(ext, c)
	return File{whole.Length, whole.CopyTo}, err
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

func checkDistinct(tensors []Tensor) error {
	seen := make(map[string]bool, len(tensors))
	for _, t := range tensors {
		if seen[t.Name] {
			return fmt.Errorf("two tensors are named %q", t.Name)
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
