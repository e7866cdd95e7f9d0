package view

import (
	"context"
	"sync"

	"ndfs/internal/cast"
	"ndfs/internal/extent"
)

// stepBytes is the most that one stage produces at a time. It bounds the memory of
// a read, and how long the read takes to notice cancellation.
const stepBytes = 1 << 20

// array is an extent that holds items of one size. An item is an element, or a
// block of a packed type.
type array struct {
	extent.Extent
	size int64 // of one item
}

func (a array) count() int64 { return a.Length / a.size }

func (a array) prefetch(first, n int64) { a.WillNeed(first*a.size, n*a.size) }

// visit is like Extent.Visit for n items, but its pieces never split an item. A
// piece is valid only until use returns.
func (a array) visit(ctx context.Context, first, n int64, use func([]byte)) error {
	size := int(a.size)
	var split []byte // the start of an item that the last piece cut short
	return a.Visit(ctx, first*a.size, n*a.size, func(piece []byte) error {
		if len(split) > 0 {
			rest := min(size-len(split), len(piece))
			split, piece = append(split, piece[:rest]...), piece[rest:]
			if len(split) < size {
				return nil
			}
			use(split)
		}
		whole := len(piece) - len(piece)%size
		use(piece[:whole])
		split = append(split[:0], piece[whole:]...)
		return nil
	})
}

var joinBuffers = sync.Pool{New: func() any { return new([maxWindowBytes]byte) }}

// visitJoined passes n items, of at most maxWindowBytes, to use as one slice, which
// is valid only during the call. It copies them only if they are in several pieces.
func (a array) visitJoined(ctx context.Context, first, n int64, use func([]byte)) error {
	n *= a.size
	var joined *[maxWindowBytes]byte
	var filled int64
	return a.Visit(ctx, first*a.size, n, func(piece []byte) error {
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

// converted returns a with each item converted to one of the given size.
func (a array) converted(size int64, convert cast.Func) array {
	return a.mapped(size, func(dst, src []byte, _ int64) { convert(dst, src) })
}

// mapped is like converted, but also passes convert the position of its first
// item.
func (a array) mapped(size int64, convert func(dst, src []byte, first int64)) array {
	fill := func(ctx context.Context, dst []byte, first int64) error {
		return a.visit(ctx, first, int64(len(dst))/size, func(src []byte) {
			n := int64(len(src)) / a.size
			convert(dst[:n*size], src, first)
			dst, first = dst[n*size:], first+n
		})
	}
	return computed(a.count(), size, fill, a.prefetch)
}

// fillItems fills all of dst with whole items, starting at position first. dst is
// not empty.
type fillItems func(ctx context.Context, dst []byte, first int64) error

// computed returns an array whose items are computed when they are read. It can be
// read at any byte offset, although fill and prefetch handle only whole items.
func computed(count, size int64, fill fillItems, prefetch func(first, n int64)) array {
	read := func(ctx context.Context, p []byte, off int64) error {
		for len(p) > 0 {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			n, err := fill.fillPrefix(ctx, p, off, size)
			if err != nil {
				return err
			}
			p, off = p[n:], off+n
		}
		return nil
	}
	willNeed := func(off, n int64) { prefetch(off/size, (off+n-1)/size+1-off/size) }
	return array{extent.ComputedInPieces(count*size, read, willNeed), size}
}

// fillPrefix fills the start of p from byte offset off, and returns how many bytes
// it wrote. It writes whole items if it can, and otherwise part of one.
func (fill fillItems) fillPrefix(ctx context.Context, p []byte, off, size int64) (int64, error) {
	if n := min(int64(len(p)), stepBytes) / size * size; n > 0 && off%size == 0 {
		return n, fill(ctx, p[:n], off/size)
	}
	item := make([]byte, size)
	err := fill(ctx, item, off/size)
	return int64(copy(p, item[off%size:])), err
}
