package view

import (
	"context"
	"iter"
	"sync"
)

// reach says how freely a gather borrows bytes that it does not want, in order
// to borrow less often.
type reach struct{ windowBytes, gapBytes int64 }

const maxWindowBytes = 4 << 20

var (
	// Borrowing a mapping costs nothing by the byte, and fetching a small gap
	// costs less than another request.
	storedReach = reach{maxWindowBytes, 256 << 10}
	// Each byte of a computed source has to be made.
	computedReach = reach{stepBytes, 16 << 10}
)

// maxAnnouncements keeps WillNeed quick however scattered the items are.
const maxAnnouncements = 4096

type gatherer struct {
	source array
	wanted box
	reach  reach
}

// gather returns the wanted items of source, which are not contiguous.
func gather(source array, wanted box, reach reach) array {
	g := gatherer{source, wanted, reach}
	return computed(wanted.axes[0].length*wanted.axes[0].dst, source.size, g.fill, g.announce)
}

// windows yields the n items from first, in boxes to be borrowed one at a time.
func (g gatherer) windows(first, n int64) iter.Seq[box] {
	return func(yield func(box) bool) {
		g.wanted.cover(first, n, func(part box) bool {
			return part.windows(g.reach.windowBytes/g.source.size, g.reach.gapBytes/g.source.size, yield)
		})
	}
}

func (g gatherer) announce(first, n int64) {
	left := maxAnnouncements
	for window := range g.windows(first, n) {
		from, end := window.bounds()
		g.source.announce(from, end-from)
		if left--; left == 0 {
			return
		}
	}
}

func (g gatherer) fill(ctx context.Context, dst []byte, first int64) error {
	size := g.source.size
	for window := range g.windows(first, int64(len(dst))/size) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		from, end := window.bounds()
		window.src, window.dst = window.src-from, window.dst-first
		err := g.borrow(ctx, from*size, (end-from)*size, func(src []byte) { copyBox(dst, src, window, size) })
		if err != nil {
			return err
		}
	}
	return nil
}

var joinBuffers = sync.Pool{New: func() any { return new([maxWindowBytes]byte) }}

// borrow passes n bytes of the source to use in one piece, which is a copy only
// if the source lends them in several.
func (g gatherer) borrow(ctx context.Context, off, n int64, use func([]byte)) error {
	var joined *[maxWindowBytes]byte
	var filled int64
	return g.source.Visit(ctx, off, n, func(piece []byte) error {
		if int64(len(piece)) == n {
			use(piece)
			return nil
		}
		if joined == nil {
			joined = joinBuffers.Get().(*[maxWindowBytes]byte)
		}
		if filled += int64(copy(joined[filled:], piece)); filled == n {
			use(joined[:n])
			joinBuffers.Put(joined)
			joined, filled = nil, 0
		}
		return nil
	})
}
