package ndfs

import (
	"context"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"

	"ndfs/internal/browse"
	"ndfs/internal/errkind"
	"ndfs/internal/extent"
	"ndfs/internal/readahead"
)

// File is one version of any file that a mount would show: a stored file, a tensor
// as .npy, .raw or .txt, a record, or a file under .ndfs. It is safe for concurrent use.
type File struct {
	ctx     context.Context
	reader  reader
	release func()
	losses  []string
	closed  atomic.Bool
}

// OpenFile opens a file for its bytes. A container gives its own stored bytes. ctx
// also bounds all reads of the file, since those of package io take no context.
func (c *Client) OpenFile(ctx context.Context, path string) (*File, error) {
	file, err := use(ctx, c, path, browse.Node.OpenFile)
	if err != nil {
		return nil, err
	}
	return &File{ctx: ctx, reader: newReader(file.Extent), release: file.Close, losses: file.Losses}, nil
}

// Size returns the length of the file.
func (f *File) Size() int64 { return f.reader.data.Length }

// Losses is [Checkpoint.Losses] for a conversion such as .ndfs/as.safetensors. It is
// empty for any other file.
func (f *File) Losses() []string { return slices.Clone(f.losses) }

// ReadAt implements [io.ReaderAt].
func (f *File) ReadAt(p []byte, off int64) (int, error) {
	switch {
	case f.closed.Load():
		return 0, fs.ErrClosed
	case off > f.Size():
		return 0, io.EOF
	}
	n := int(min(int64(len(p)), f.Size()-max(off, 0)))
	if err := f.reader.fill(f.ctx, p[:n], off); err != nil {
		return 0, err
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// WriteTo implements [io.WriterTo]. Each call writes the whole file, from its start.
func (f *File) WriteTo(w io.Writer) (written int64, err error) {
	if f.closed.Load() {
		return 0, fs.ErrClosed
	}
	// A piece may be mapped memory, which faults if its file is truncated. The kernel
	// copes with that, but another writer might pass the piece to a goroutine that does not.
	_, takesMappings := w.(*os.File)
	var private []byte
	err = readahead.Stream(f.ctx, f.reader.data, func(piece []byte) error {
		if !takesMappings {
			private = append(private[:0], piece...)
			piece = private
		}
		n, err := w.Write(piece)
		written += int64(n)
		return err
	})
	return written, err
}

// Close releases the file. A second call does nothing.
func (f *File) Close() error {
	if !f.closed.Swap(true) {
		f.release()
	}
	return nil
}

// reader copies ranges of an extent, and fetches ahead of a caller who reads in order.
type reader struct {
	data  extent.Extent
	ahead *readahead.Window
}

func newReader(data extent.Extent) reader { return reader{data, readahead.NewWindow(data)} }

func (r reader) fill(ctx context.Context, p []byte, off int64) error {
	n := int64(len(p))
	if off < 0 || off > r.data.Length-n {
		return errkind.Invalidf("%d bytes at offset %d lie outside the %d bytes that there are", n, off, r.data.Length)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r.data.WillNeed(off, n) // so that the parts of a long read are fetched side by side
	r.ahead.Observe(off, n)
	return r.data.ReadFull(ctx, p, off)
}
