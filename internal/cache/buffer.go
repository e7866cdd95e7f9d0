package cache

import (
	"slices"
	"time"
)

// buffer holds blocks of one segment of a file, each at its own offset. Cache.mu
// guards all but data and sums. A block's share of those belongs to its fetch while
// it is pending, and never changes once it is filled.
type buffer struct {
	file    *File
	segment int64
	data    []byte
	sums    [segmentBlocks]uint32
	// The bytes are in this slot of the arena, or with no arena on the heap.
	arena *arena
	slot  int

	// A pending block is being fetched. Its fetch then makes it filled, or else
	// clears the bit and sets err.
	pending, filled mask
	err             error
	// unread blocks were fetched for a reader who has not come yet.
	unread mask
	// unwritten blocks wait for the file's writer.
	unwritten mask
	// rejected blocks could not be written.
	rejected mask
	// keep says that the blocks will be read from the cache file soon. They are
	// then written through the page cache, and are not dropped before that.
	keep bool

	// users counts the loans, fetches and writes that need the buffer to stay.
	users   int
	usedAt  time.Time
	waiters []waiter
}

// waiter is a reader who needs some blocks. ready is closed when none of them is
// pending any more.
type waiter struct {
	blocks mask
	ready  chan struct{}
}

// wake tells the readers whose blocks have arrived, or have failed.
func (b *buffer) wake() {
	b.waiters = slices.DeleteFunc(b.waiters, func(w waiter) bool {
		done := b.pending&w.blocks == 0
		if done {
			close(w.ready)
		}
		return done
	})
}

// bytes returns the buffer's share of a range of the object, and where in the
// buffer that starts.
func (b *buffer) bytes(off, n int64) (data []byte, at int64) {
	start := b.segment * segmentBytes
	at = max(off-start, 0)
	return b.data[at:min(off+n-start, segmentBytes)], at
}

// Unread blocks keep their buffer for a time after its last use, which depends on
// what it would cost to get them again.
const (
	// cheapGrace is for blocks that are safe on the disk, or are few.
	cheapGrace = 100 * time.Millisecond
	fewBlocks  = 8
	// costlyGrace is for blocks that would have to be fetched again.
	costlyGrace = 5 * time.Second
)

// reusable reports whether the buffer may be given to other blocks. That loses
// unwritten ones, unless someone will want them: a disk that is slower than the
// link must not slow a reader who reads each byte once.
func (b *buffer) reusable(now time.Time) bool {
	switch {
	case b.users > 0, b.unwritten != 0 && (b.keep || b.file.followed > 0):
		return false
	case b.unread == 0:
		return true
	case b.costly():
		return now.Sub(b.usedAt) > costlyGrace
	}
	// What was written through the page cache is as quick to read from there.
	return b.keep && b.rejected == 0 || now.Sub(b.usedAt) > cheapGrace
}

// costly reports whether dropping the buffer would waste a large fetch. A small
// cache may evict blocks before their reader comes, so it does not count.
func (b *buffer) costly() bool {
	return b.unread.count() > fewBlocks && (b.unwritten|b.rejected != 0 || !b.file.cache.roomy())
}
