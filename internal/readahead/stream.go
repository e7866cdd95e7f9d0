package readahead

import (
	"context"
	"io"

	"ndfs/internal/extent"
)

// streamStep is how much Stream borrows at a time.
const streamStep = 1 << 20

// Stream passes all of e to use, as Extent.Visit does, but a step at a time and
// with read-ahead.
func Stream(ctx context.Context, e extent.Extent, use func([]byte) error) error {
	ahead := NewWindow(e)
	ahead.Start()
	for off := int64(0); off < e.Length; off += streamStep {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		n := min(streamStep, e.Length-off)
		ahead.Observe(off, n)
		if err := e.Visit(ctx, off, n, use); err != nil {
			return err
		}
	}
	return nil
}

// Copy writes all of e to w, which must use the bytes on the calling goroutine.
func Copy(ctx context.Context, w io.Writer, e extent.Extent) error {
	return Stream(ctx, e, func(piece []byte) error {
		_, err := w.Write(piece)
		return err
	})
}
