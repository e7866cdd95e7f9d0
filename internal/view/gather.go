package view

import (
	"context"
	"iter"
)

// gatherLimits controls how a gather trades unwanted bytes for fewer reads. It
// reads the source in windows of up to windowBytes, and reads through gaps of up
// to gapBytes.
type gatherLimits struct{ windowBytes, gapBytes int64 }

const maxWindowBytes = 4 << 20

var (
	// Unwanted bytes of a mapped file cost nothing. For a remote file, fetching a
	// small gap costs less than another request.
	storedLimits = gatherLimits{maxWindowBytes, 256 << 10}
	// Every byte of a computed source costs work, even an unwanted one.
	computedLimits = gatherLimits{stepBytes, 16 << 10}
)

// maxPrefetchRanges keeps WillNeed fast, however scattered the items are.
const maxPrefetchRanges = 4096

type gatherer struct {
	source array
	wanted box
	limits gatherLimits
}

// gather returns the wanted items of source, which are not contiguous.
func gather(source array, wanted box, limits gatherLimits) array {
	g := gatherer{source, wanted, limits}
	return computed(wanted.axes[0].length*wanted.axes[0].dst, source.size, g.fill, g.prefetch)
}

// windows yields the n items from first, in boxes that each take one read of the
// source.
func (g gatherer) windows(first, n int64) iter.Seq[box] {
	return func(yield func(box) bool) {
		g.wanted.cover(first, n, func(part box) bool {
			return part.windows(g.limits.windowBytes/g.source.size, g.limits.gapBytes/g.source.size, yield)
		})
	}
}

func (g gatherer) prefetch(first, n int64) {
	left := maxPrefetchRanges
	for window := range g.windows(first, n) {
		from, end := window.bounds()
		g.source.prefetch(from, end-from)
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
		err := g.source.visitJoined(ctx, from, end-from, func(src []byte) { copyBox(dst, src, window, size) })
		if err != nil {
			return err
		}
	}
	return nil
}
