package view

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"ndfs/format"
	"ndfs/internal/extent"
)

// piece is the part of a view that lies in one chunk.
type piece struct {
	stored View // of the chunk, as if that were a tensor
	placed View // the same elements, among those of the whole view in C order
}

// course is how a view moves along one axis of its tensor.
type course struct {
	selection
	axis int // of the view, or -1 if the view takes a single index
}

// courses recovers what the slices of a C-order tensor took from each of its axes. That
// is unambiguous, because a step is shorter than its axis.
func (v View) courses() []course {
	shape := v.tensor.Shape
	strides := stridesOf(shape)
	courses := make([]course, len(shape))
	for i := range courses {
		courses[i] = course{selection{start: v.offset / strides[i] % shape[i], step: 1, count: 1}, -1}
	}
	for axis, stride := range v.explicitStrides() {
		if v.shape[axis] > 1 {
			i := slices.IndexFunc(strides, func(s int64) bool { return s <= max(stride, -stride) })
			courses[i].step, courses[i].count, courses[i].axis = stride/strides[i], v.shape[axis], axis
		}
	}
	return courses
}

// within returns which of the selected indices lie in [low, high), as a range of
// their positions in the selection.
func (s selection) within(low, high int64) (from, to int64) {
	near, far, step := low-s.start, high-s.start, s.step
	if step < 0 {
		near, far, step = 1-far, 1-near, -step
	}
	stepsTo := func(distance int64) int64 { return min((max(distance, 0)+step-1)/step, s.count) }
	return stepsTo(near), stepsTo(far)
}

// pieces returns a piece for each chunk that the view touches. The view must not be
// empty.
func (v View) pieces() (pieces []piece) {
	courses, strides := v.courses(), stridesOf(v.shape)
	whole := &format.Tensor{Name: v.tensor.Name, DType: v.DType(), Shape: v.shape}
	for _, chunk := range v.tensor.Chunks {
		if p, touched := v.pieceIn(chunk, courses, View{tensor: whole, strides: strides}); touched {
			pieces = append(pieces, p)
		}
	}
	return pieces
}

func (v View) pieceIn(chunk format.Chunk, courses []course, placed View) (_ piece, touched bool) {
	t, strides := v.tensor, stridesOf(chunk.Shape)
	stored := View{shape: slices.Clone(v.shape), strides: slices.Clone(placed.strides), casts: v.casts}
	for i, c := range courses {
		from, to := c.within(chunk.Start[i], chunk.Start[i]+chunk.Shape[i])
		if from >= to {
			return piece{}, false
		}
		stored.offset += (c.start + from*c.step - chunk.Start[i]) * strides[i]
		if c.axis >= 0 {
			stored.shape[c.axis], stored.strides[c.axis] = to-from, c.step*strides[i]
			placed.offset += from * placed.strides[c.axis]
		}
	}
	stored.tensor = &format.Tensor{Name: t.Name, DType: t.DType, BigEndian: t.BigEndian, Shape: chunk.Shape, Data: chunk.Data}
	placed.shape = stored.shape
	return piece{stored, placed}, true
}

// openChunked returns the view's items, and locates only the chunks that hold them.
func (v View) openChunked(locate Locator) (extent.Extent, error) {
	var all mosaic
	var total int64
	size := v.DType().Size()
	for _, p := range v.pieces() {
		items, err := p.stored.openRaw(locate)
		if err != nil {
			return extent.Extent{}, err
		}
		place, err := p.placed.box()
		if err != nil {
			return extent.Extent{}, err
		}
		first, end := place.bounds()
		all, total = append(all, tile{array{items, size}, place, first, end}), total+items.Length
	}
	if total != v.Bytes() {
		return extent.Extent{}, fmt.Errorf("the chunks of tensor %q hold %d bytes, where %d are needed: %w", v.tensor.Name, total, v.Bytes(), format.ErrCorrupt)
	}
	slices.SortFunc(all, func(a, b tile) int { return cmp.Compare(a.first, b.first) })
	runs := make([]extent.Extent, len(all))
	for i, t := range all {
		if !t.place.contiguous() {
			return computed(total/size, size, all.fill, all.prefetch).Extent, nil
		}
		runs[i] = t.Extent
	}
	return extent.Join(runs...), nil
}

// mosaic is the tiles that make up an array, in the order of their first items.
type mosaic []tile

// tile is an open piece.
type tile struct {
	array
	// place is the copy that would take the tile's items out of the whole array.
	place      box
	first, end int64 // the bounds of place
}

// before returns how many of the tile's items precede a position of the whole array.
func (t *tile) before(position int64) (n int64) {
	switch {
	case position <= t.first:
		return 0
	case position >= t.end:
		return t.count()
	}
	position -= t.first
	for _, a := range t.place.axes {
		steps := min(position/a.src, a.length)
		if n += steps * a.dst; steps == a.length {
			return n
		}
		position -= steps * a.src
	}
	return n + min(position, 1)
}

func (m mosaic) prefetch(first, n int64) {
	for i := range m {
		from := m[i].before(first)
		m[i].prefetch(from, m[i].before(first+n)-from)
	}
}

func (m mosaic) fill(ctx context.Context, dst []byte, first int64) error {
	size := m[0].size
	for i := range m {
		t := &m[i]
		from, to := t.before(first), t.before(first+int64(len(dst))/size)
		if from == to {
			continue
		}
		err := t.visitJoined(ctx, from, to-from, func(src []byte) {
			t.place.cover(from, to-from, func(part box) bool {
				part = part.reversed()
				part.src, part.dst = part.src-from, part.dst-first
				copyBox(dst, src, part, size)
				return true
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}
