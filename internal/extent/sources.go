package extent

import (
	"context"
	"iter"
	"slices"
)

// Bytes returns an extent of literal bytes, which must not change afterwards.
func Bytes(b []byte) Extent { return Extent{Source: literal(b), Length: int64(len(b))} }

type literal []byte

func (b literal) Lend(_ context.Context, loan *Loan, off, n int64) error {
	loan.Add(b[off : off+n])
	return nil
}

func (literal) WillNeed(_, _ int64) {}

// Computed returns an extent whose bytes are made on read. fill must write all
// of p, and may be called concurrently for any range. willNeed may be nil.
func Computed(size int64, fill func(ctx context.Context, p []byte, off int64) error, willNeed func(off, n int64)) Extent {
	return Extent{Source: &computed{fill, willNeed, size}, Length: size}
}

// ComputedInPieces is Computed for a fill that has no cost worth sharing among many bytes.
// It lends a long range in pieces, since only buffers of up to chunkBytes are reused.
func ComputedInPieces(size int64, fill func(ctx context.Context, p []byte, off int64) error, willNeed func(off, n int64)) Extent {
	return Extent{Source: &computed{fill, willNeed, chunkBytes}, Length: size}
}

type computed struct {
	fill       func(ctx context.Context, p []byte, off int64) error
	willNeed   func(off, n int64)
	pieceBytes int64
}

func (c *computed) Lend(ctx context.Context, loan *Loan, off, n int64) error {
	for piece := int64(0); n > 0; off, n = off+piece, n-piece {
		piece = min(n, c.pieceBytes)
		if err := c.fill(ctx, loan.Buffer(piece), off); err != nil {
			return err
		}
	}
	return nil
}

func (c *computed) WillNeed(off, n int64) {
	if c.willNeed != nil {
		c.willNeed(off, n)
	}
}

// Join returns the parts one after another.
func Join(parts ...Extent) Extent {
	joined := new(list)
	var size int64
	for _, part := range parts {
		if part.Length > 0 {
			size += part.Length
			joined.parts = append(joined.parts, part)
			joined.ends = append(joined.ends, size)
		}
	}
	if len(joined.parts) == 1 {
		return joined.parts[0]
	}
	return Extent{Source: joined, Length: size}
}

type list struct {
	parts []Extent
	ends  []int64
}

// within yields what a range covers of each part.
func (l *list) within(off, n int64) iter.Seq[Extent] {
	return func(yield func(Extent) bool) {
		i, _ := slices.BinarySearch(l.ends, off+1)
		for ; n > 0; i++ {
			left := l.ends[i] - off
			piece := l.parts[i].Slice(l.parts[i].Length-left, min(left, n))
			if !yield(piece) {
				return
			}
			off, n = off+piece.Length, n-piece.Length
		}
	}
}

func (l *list) Lend(ctx context.Context, loan *Loan, off, n int64) error {
	for piece := range l.within(off, n) {
		if err := piece.Lend(ctx, loan, 0, piece.Length); err != nil {
			return err
		}
	}
	return nil
}

func (l *list) WillNeed(off, n int64) {
	for piece := range l.within(off, n) {
		piece.WillNeed(0, piece.Length)
	}
}
