package packing

import (
	"errors"
	"math"
	"os"

	"ndfs/internal/extent"
	"ndfs/internal/fdconn"
)

const (
	// alignment is that of CUDA's own allocations.
	alignment = 256
	// ChunkBytes bounds the part of a packing that one call of put covers, unless
	// Plan.AllowLongChunks was called.
	ChunkBytes = 8 << 20
	// Ranges of a source that lie this close are fetched and borrowed as one.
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
	// longChunk, if larger, takes the place of largeChunkBytes.
	longChunk int64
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
func (c *cursor) next(size int64) (chunk []piece) {
	files := make(map[extent.Pinner]bool)
	for len(c.pieces) > 0 && len(files) < fdconn.MaxFiles-2 {
		first := c.pieces[0]
		at, room := first.at+c.used, size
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
