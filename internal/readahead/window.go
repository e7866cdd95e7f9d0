// Package readahead decides what to fetch before it is read. It watches readers,
// and announces ranges to their extents. The cache does the fetching.
package readahead

import (
	"math/bits"
	"sync"

	"ndfs/internal/extent"
)

const (
	firstWindow = 64 << 20
	maxWindow   = 256 << 20
	// The kernel's own readahead delivers a sequential reader's requests a
	// little out of order.
	reorderSlack = 8 << 20
	// A run must be this long to count as sequential, and is then announced
	// windowGrowth times its length ahead.
	minRun       = 256 << 10
	windowGrowth = 8
)

// Window announces what one reader of an extent is likely to read next.
// It is safe for concurrent use.
type Window struct {
	extent extent.Extent

	mu        sync.Mutex
	next      int64 // where the current run has reached
	run       int64 // bytes read in it
	announced int64 // where announcements have reached
}

// NewWindow returns a window that has announced nothing.
func NewWindow(e extent.Extent) *Window { return &Window{extent: e} }

// Start announces the beginning of the extent, for a reader known to want it.
func (r *Window) Start() {
	r.mu.Lock()
	r.announced = firstWindow
	r.mu.Unlock()
	r.extent.WillNeed(0, firstWindow)
}

// Observe notes a read that is about to happen.
func (r *Window) Observe(off, n int64) {
	from, to := r.advance(off, n)
	r.extent.WillNeed(from, to-from)
}

func (r *Window) advance(off, n int64) (from, to int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slack := min(reorderSlack, r.run+n); off < r.next-slack || off > r.next+slack {
		r.next, r.run, r.announced = off+n, 0, 0
		return 0, 0
	}
	r.next, r.run = max(r.next, off+n), r.run+n
	window := min(r.run*windowGrowth, maxWindow)
	// Waiting until a quarter of the window is used keeps requests large.
	if r.run < minRun || r.announced-r.next > window*3/4 {
		return 0, 0
	}
	// Ending at a round offset leaves the next announcement no sliver to begin with.
	from, r.announced = max(r.announced, r.next), (r.next+window)&^(int64(1)<<bits.Len64(uint64(window/32))-1)
	return from, r.announced
}
