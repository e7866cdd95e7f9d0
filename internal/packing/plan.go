// Package packing hands tensors to another process as ranges of open files.
//
// A tensor that lies in a file as the receiver wants it can be mapped. All others
// get an offset in the packing, which is one run of bytes in the receiver's own
// memory, and the receiver copies them there. The daemon itself copies only what
// no file holds, such as the result of a cast.
package packing

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"ndfs/format"
	"ndfs/internal/extent"
	"ndfs/internal/tree"
	"ndfs/internal/view"
	"ndfs/internal/wire"
)

// Plan says where the receiver finds each tensor of a selection. Call Share if
// tensors may be mapped, then Pack, and then Feed.
type Plan struct {
	wire.Listing
	selection *tree.Selection
	packing   packing
}

// NewPlan lists a selection, which must stay open while the plan is in use.
func NewPlan(selection *tree.Selection) *Plan {
	p := &Plan{selection: selection, Listing: wire.Listing{Named: selection.Named, Tensors: make([]wire.Tensor, len(selection.Tensors))}}
	p.Skipped, p.Warnings = selection.Skipped, selection.Warnings
	firsts := make(map[string]int, len(selection.Tensors))
	for i, t := range selection.Tensors {
		dtype, shape := t.View.Array()
		p.Tensors[i] = wire.Tensor{Name: []byte(t.Name), Spec: t.Spec, DType: dtype.String(), Shape: append([]int64{}, shape...)}
		p.Tensors[i].Strings = t.View.DType().Kind() == format.KindString
		if t.View.DType().Kind() == format.KindPacked {
			p.Tensors[i].PackedShape = append([]int64{}, t.View.Shape()...)
		}
		if q := t.View.Quantization(); q != nil {
			p.Tensors[i].Quantization = q.Scheme
		}
		if first, tied := firsts[t.Identity]; tied {
			p.Tensors[i].SameAs = &first
		} else {
			firsts[t.Identity] = i
		}
	}
	return p
}

// Pack gives an offset to each tensor that is neither tied nor mapped.
func (p *Plan) Pack() error {
	for i, t := range p.selection.Tensors {
		listed := &p.Tensors[i]
		if listed.SameAs != nil || listed.Mapping != nil {
			continue
		}
		data, err := t.View.Open(view.Raw, p.selection.Locate)
		if err == nil {
			listed.At, err = p.packing.add(data)
		}
		if err != nil {
			return fmt.Errorf("tensor %q: %w", t.Name, err)
		}
	}
	return nil
}

// AllowLongChunks lets Feed exceed ChunkBytes where a chunk is only ranges of local
// files, and so holds no buffer. A message to a job costs as much as copying a megabyte.
// Call it after Pack.
func (p *Plan) AllowLongChunks(ctx context.Context) {
	const longest, fewest = 32 << 20, 2 * largeChunks
	needsBuffers := func(t tree.Selected) bool {
		span, strides, stored := t.View.Stored()
		return !stored || strides != nil || span.Member != 0
	}
	if p.Size() <= fewest*largeChunkBytes || !path.IsAbs(p.selection.URL) || slices.ContainsFunc(p.selection.Tensors, needsBuffers) {
		return
	}
	// A file that cannot be pinned, as on a file system without mappings, is read into buffers.
	var pins extent.Pins
	defer pins.Close()
	if _, _, err := p.packing.pieces[0].Pin(ctx, &pins); err == nil {
		p.packing.longChunk = min(p.Size()/fewest, longest) / alignment * alignment
	}
}

// Size returns the length of the packing, after Pack.
func (p *Plan) Size() int64 { return p.packing.size }

// Feed passes all bytes of the packing to put, from several goroutines. The files
// of the ranges stay open until put returns. If the source changed meanwhile, Feed
// reports that, because it is then the cause of any other failure.
func (p *Plan) Feed(ctx context.Context, put func([]Range) error) error {
	err := p.packing.feed(ctx, put)
	return cmp.Or(p.selection.Check(), err)
}
