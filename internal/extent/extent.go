// Package extent describes a file as ranges of other things.
//
// An Extent is a range of a Source: literal bytes, a mapped file, a cached
// object, a computation, or other extents joined. Reading borrows the source's
// own memory, so a header followed by a range of a mapping costs no copy.
package extent

import (
	"context"
	"fmt"
	"io"
)

// Source is a run of bytes that never changes. It is safe for concurrent use.
type Source interface {
	// Lend adds the n bytes at off to the loan, all of them or else an error.
	// The range is not empty and lies within the source.
	Lend(ctx context.Context, loan *Loan, off, n int64) error
	// WillNeed announces a read of such a range, and returns at once.
	WillNeed(off, n int64)
}

// Extent is a range of a source. The zero value is empty.
type Extent struct {
	Source         Source
	Offset, Length int64
}

// chunkBytes is how much a long read borrows at a time.
const chunkBytes = 1 << 20

// Slice returns the n bytes at off, which must lie within e.
func (e Extent) Slice(off, n int64) Extent {
	if err := e.check(off, n); err != nil {
		panic(err)
	}
	return Extent{e.Source, e.Offset + off, n}
}

func (e Extent) check(off, n int64) error {
	if off < 0 || n < 0 || off > e.Length-n {
		return fmt.Errorf("%d bytes at %d lie outside an extent of %d: %w", n, off, e.Length, io.ErrUnexpectedEOF)
	}
	return nil
}

// Lend adds the n bytes at off to the loan, which must be returned even after
// an error.
func (e Extent) Lend(ctx context.Context, loan *Loan, off, n int64) error {
	if err := e.check(off, n); err != nil || n == 0 {
		return err
	}
	return e.Source.Lend(ctx, loan, e.Offset+off, n)
}

// WillNeed announces a read of the part of a range that lies within e.
func (e Extent) WillNeed(off, n int64) {
	if n = min(n, e.Length-off); off >= 0 && n > 0 {
		e.Source.WillNeed(e.Offset+off, n)
	}
}

// Visit passes the n bytes at off to use, in order, in pieces of any length.
// They are borrowed all at once, and use must not keep or change them. Only if
// Visit returns nil were they right.
func (e Extent) Visit(ctx context.Context, off, n int64, use func([]byte) error) (err error) {
	var loan Loan
	defer func() {
		// A source that changed is the cause of whatever else went wrong.
		if changed := loan.Return(); changed != nil {
			err = changed
		}
	}()
	if err := e.Lend(ctx, &loan, off, n); err != nil {
		return err
	}
	return loan.each(use)
}

// ReadFull fills p from off, or fails.
func (e Extent) ReadFull(ctx context.Context, p []byte, off int64) error {
	if err := e.check(off, int64(len(p))); err != nil {
		return err
	}
	direct, isComputed := e.Source.(*computed)
	for len(p) > 0 {
		chunk := p[:min(len(p), chunkBytes)]
		p = p[len(chunk):]
		n := int64(len(chunk))
		var err error
		if isComputed {
			err = direct.fill(ctx, chunk, e.Offset+off)
		} else {
			err = e.Visit(ctx, off, n, func(piece []byte) error {
				chunk = chunk[copy(chunk, piece):]
				return nil
			})
		}
		if err != nil {
			return err
		}
		off += n
	}
	return nil
}

// Reader adapts an extent to io.ReaderAt, and passes WillNeed on.
type Reader struct {
	Extent
	ctx context.Context
}

// Reader returns a reader whose reads end with ctx.
func (e Extent) Reader(ctx context.Context) Reader { return Reader{e, ctx} }

// ReadAt implements io.ReaderAt.
func (r Reader) ReadAt(p []byte, off int64) (int, error) {
	if off > r.Length {
		return 0, io.EOF
	}
	n := int(min(int64(len(p)), r.Length-off))
	if err := r.ReadFull(r.ctx, p[:n], off); err != nil {
		return 0, err
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}
