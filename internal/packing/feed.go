package packing

import (
	"cmp"
	"context"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"ndfs/internal/errkind"
	"ndfs/internal/extent"
	"ndfs/internal/fdconn"
	"ndfs/internal/readahead"
)

// A chunk in flight keeps buffers of the cache busy until its recipient has copied
// it. So all feeds share a few large chunks. Each also has one small chunk of its
// own, and goes on with that when stopped recipients hold all the large ones.
const (
	largeChunks     = 12
	largeChunkBytes = ChunkBytes / 2
	smallChunkBytes = 1 << 20
)

// largeInFlight has a token for each large chunk.
var largeInFlight = make(chan struct{}, largeChunks)

// feed passes each chunk to put. It borrows only the chunks in flight, so the
// packing may be larger than the cache.
func (p *packing) feed(ctx context.Context, put func([]Range) error) error {
	group, ctx := errgroup.WithContext(ctx)
	ahead := readahead.NewWindow(extent.Computed(p.size, nil, p.announce))
	ahead.StartAll()
	smallInFlight := make(chan struct{}, 1)
	for chunks := (cursor{pieces: p.pieces}); len(chunks.pieces) > 0; {
		tokens, size := takeToken(ctx, smallInFlight)
		if tokens == nil {
			return cmp.Or(group.Wait(), context.Cause(ctx))
		}
		if size == largeChunkBytes {
			size = max(size, p.longChunk)
		}
		chunk := chunks.next(size)
		last := chunk[len(chunk)-1]
		ahead.Observe(chunk[0].at, last.at+last.Length-chunk[0].at)
		group.Go(func() error {
			defer func() { <-tokens }()
			return errkind.CatchPanic(func() error { return putChunk(ctx, chunk, put) })
		})
	}
	return group.Wait()
}

// takeToken waits until another chunk may be in flight. It returns where its token
// is and how large it may be, or nil once ctx has ended.
func takeToken(ctx context.Context, small chan struct{}) (tokens chan struct{}, size int64) {
	if ctx.Err() != nil {
		return nil, 0
	}
	select {
	case largeInFlight <- struct{}{}:
		return largeInFlight, largeChunkBytes
	default:
	}
	select {
	case largeInFlight <- struct{}{}:
		return largeInFlight, largeChunkBytes
	case small <- struct{}{}:
		return small, smallChunkBytes
	case <-ctx.Done():
		return nil, 0
	}
}

// announce passes a range of the packing on to its sources, in long runs.
func (p *packing) announce(off, n int64) {
	first, _ := slices.BinarySearchFunc(p.pieces, off, func(p piece, off int64) int { return cmp.Compare(p.at+p.Length-1, off) })
	var parts []piece
	for _, whole := range p.pieces[first:] {
		from, to := max(off, whole.at), min(off+n, whole.at+whole.Length)
		if from >= to {
			break
		}
		parts = append(parts, piece{whole.Slice(from-whole.at, to-from), from})
	}
	for _, r := range runsOf(parts) {
		r.WillNeed(0, r.Length)
	}
}

// putChunk borrows a chunk's bytes, and tells put where in which files they lie.
func putChunk(ctx context.Context, chunk []piece, put func([]Range) error) (err error) {
	var (
		loan   extent.Loan
		files  chunkFiles
		ranges []Range
	)
	defer files.close()
	// A source that changed is the cause of whatever else went wrong.
	defer func() { err = cmp.Or(loan.Return(), err) }()
	for _, r := range runsOf(chunk) {
		lent := len(loan.Pieces())
		if err := r.Lend(ctx, &loan, 0, r.Length); err != nil {
			return err
		}
		for off, wanted := r.Offset, r.pieces; lent < len(loan.Pieces()); lent++ {
			bytes := loan.Pieces()[lent]
			file, start, err := files.locate(bytes, loan.Places()[lent])
			if err != nil {
				return err
			}
			end := off + int64(len(bytes))
			for ; len(wanted) > 0 && wanted[0].Offset < end; wanted = wanted[1:] {
				p := wanted[0]
				from, to := max(p.Offset, off), min(p.Offset+p.Length, end)
				ranges = append(ranges, Range{File: file, Offset: start + from - off, Length: to - from, At: p.at + from - p.Offset})
				if to < p.Offset+p.Length {
					break // the next lent piece has more of it
				}
			}
			off = end
		}
	}
	return put(ranges)
}

// chunkFiles is the files that are opened for one chunk.
type chunkFiles struct {
	mapped map[extent.MappedFile]*os.File
	// scratch is a memfd for bytes that lie in no file.
	scratch     *os.File
	scratchSize int64
}

// locate returns a file that has lent bytes, and their offset in it.
func (c *chunkFiles) locate(bytes []byte, place extent.Place) (*os.File, int64, error) {
	if file, ok := c.mapped[place.File]; ok {
		return file, place.Offset, nil
	}
	if place.File == nil || len(c.mapped) == fdconn.MaxFiles-1 {
		return c.copy(bytes)
	}
	file, err := place.File.Reopen()
	if err != nil {
		return nil, 0, err
	}
	if c.mapped == nil {
		c.mapped = make(map[extent.MappedFile]*os.File)
	}
	c.mapped[place.File] = file
	return file, place.Offset, nil
}

func (c *chunkFiles) copy(bytes []byte) (*os.File, int64, error) {
	if c.scratch == nil {
		fd, err := unix.MemfdCreate("ndfs", unix.MFD_CLOEXEC)
		if err != nil {
			return nil, 0, os.NewSyscallError("memfd_create", err)
		}
		c.scratch = os.NewFile(uintptr(fd), "a memfd")
	}
	start := c.scratchSize
	c.scratchSize += int64(len(bytes))
	_, err := c.scratch.Write(bytes)
	return c.scratch, start, err
}

func (c *chunkFiles) close() {
	for _, file := range c.mapped {
		_ = file.Close() // read-only
	}
	_ = c.scratch.Close()
}
