package packing

import (
	"context"
	"errors"
	"math"
	"os"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"ndfs/internal/errkind"
	"ndfs/internal/extent"
	"ndfs/internal/fdconn"
)

const (
	// alignment is that of CUDA's own allocations.
	alignment = 256
	// ChunkBytes bounds the part of a packing that one call of put covers.
	ChunkBytes     = 8 << 20
	chunksInFlight = 16
	// aheadBytes are announced beyond the chunks in flight.
	aheadBytes = 128 << 20
	// Ranges of a source that lie this close are fetched and pinned as one.
	closeBytes = 64 << 10
)

// Range says that Length bytes at Offset in File belong at the offset At of a packing.
type Range struct {
	File               *os.File
	Offset, Length, At int64
}

// packing lays extents one after another, and feeds them to a job or a GPU.
type packing struct {
	size   int64
	pieces []piece
}

// piece is an extent and its offset in a packing.
type piece struct {
	extent.Extent
	at int64
}

// add appends data, and returns its offset in the packing.
func (p *packing) add(data extent.Extent) (int64, error) {
	at := p.size
	if data.Length > math.MaxInt64/2-at {
		return 0, errors.New("the tensors together are too large for any memory")
	}
	if data.Length > 0 {
		p.pieces = append(p.pieces, piece{data, at})
		p.size = (at + data.Length + alignment - 1) / alignment * alignment
	}
	return at, nil
}

// cursor cuts a packing into chunks.
type cursor struct {
	pieces []piece
	used   int64 // of the first piece
}

// next returns the next chunk, or nil at the end. The files of a chunk, with a
// memfd, are few enough to pass in one message.
func (c *cursor) next() (chunk []piece) {
	files := make(map[extent.Pinner]bool)
	for len(c.pieces) > 0 && len(files) < fdconn.MaxFiles-1 {
		first := c.pieces[0]
		at, room := first.at+c.used, int64(ChunkBytes)
		if len(chunk) > 0 {
			room -= at - chunk[0].at
		}
		if room <= 0 {
			break
		}
		n := min(first.Length-c.used, room)
		chunk = append(chunk, piece{first.Slice(c.used, n), at})
		if source, ok := first.Source.(extent.Pinner); ok {
			files[source] = true
		}
		if c.used += n; c.used == first.Length {
			c.pieces, c.used = c.pieces[1:], 0
		}
	}
	return chunk
}

// run is some pieces that lie close together in one file, and the extent that covers them.
type run struct {
	extent.Extent
	pieces []piece
}

func runsOf(pieces []piece) (runs []run) {
	for i, p := range pieces {
		if len(runs) > 0 {
			// Only a Pinner is sure to be comparable.
			last := &runs[len(runs)-1]
			_, pinnable := p.Source.(extent.Pinner)
			if gap := p.Offset - last.Offset - last.Length; pinnable && p.Source == last.Source && gap >= 0 && gap <= closeBytes {
				last.Length += gap + p.Length
				last.pieces = pieces[i-len(last.pieces) : i+1]
				continue
			}
		}
		runs = append(runs, run{p.Extent, pieces[i : i+1]})
	}
	return runs
}

// announcer tells the sources what comes next, in ranges long enough for large requests.
type announcer struct {
	cursor
	reached int64
}

func (a *announcer) keepAheadOf(at int64) {
	if a.reached-at > aheadBytes/2 {
		return
	}
	var pieces []piece
	for len(a.pieces) > 0 && a.reached-at < aheadBytes {
		pieces = append(pieces, a.next()...)
		a.reached = pieces[len(pieces)-1].at + pieces[len(pieces)-1].Length
	}
	for _, r := range runsOf(pieces) {
		r.WillNeed(0, r.Length)
	}
}

// feed passes each chunk to put. It pins only the chunks in flight, so the packing
// may be larger than the cache.
func (p *packing) feed(ctx context.Context, put func([]Range) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(chunksInFlight)
	chunks, ahead := cursor{pieces: p.pieces}, announcer{cursor: cursor{pieces: p.pieces}}
	for chunk := chunks.next(); chunk != nil; chunk = chunks.next() {
		if ctx.Err() != nil {
			group.Go(func() error { return context.Cause(ctx) })
			break
		}
		ahead.keepAheadOf(chunk[0].at)
		group.Go(func() error { return errkind.CatchPanic(func() error { return putChunk(ctx, chunk, put) }) })
	}
	return group.Wait()
}

// putChunk passes the files that hold a chunk, and a memfd with the bytes that
// no file holds.
func putChunk(ctx context.Context, chunk []piece, put func([]Range) error) error {
	var (
		pins   extent.Pins
		spare  scratch
		ranges []Range
	)
	defer pins.Close()
	defer spare.close()
	for _, r := range runsOf(chunk) {
		file, start, err := r.Pin(ctx, &pins)
		if errors.Is(err, extent.ErrNotShareable) {
			file, start, err = spare.add(ctx, r.Extent)
		}
		if err != nil {
			return err
		}
		for _, p := range r.pieces {
			ranges = append(ranges, Range{File: file, Offset: start + p.Offset - r.Offset, Length: p.Length, At: p.at})
		}
	}
	return put(ranges)
}

// scratch is a memfd, made when it is first needed.
type scratch struct {
	file *os.File
	size int64
}

func (s *scratch) add(ctx context.Context, data extent.Extent) (*os.File, int64, error) {
	if s.file == nil {
		fd, err := unix.MemfdCreate("ndfs", unix.MFD_CLOEXEC)
		if err != nil {
			return nil, 0, os.NewSyscallError("memfd_create", err)
		}
		s.file = os.NewFile(uintptr(fd), "a memfd")
	}
	start := s.size
	s.size += data.Length
	return s.file, start, data.Visit(ctx, 0, data.Length, func(bytes []byte) error {
		_, err := s.file.Write(bytes)
		return err
	})
}

func (s *scratch) close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}
