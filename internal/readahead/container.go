package readahead

import (
	"cmp"
	"sync"
	"time"
)

// Range is a run of a container's bytes. Its files count as one, in their order.
type Range struct{ Offset, Length int64 }

func (r Range) end() int64 { return r.Offset + r.Length }

// Files is the stored bytes of a container. No method waits for a fetch. WillNeed and
// MayNeed may open files, so they are called with no lock held.
type Files interface {
	// WillNeed has a range fetched for a reader who is coming.
	WillNeed(r Range)
	// MayNeed has a range fetched into the cache, after all that is more urgent.
	MayNeed(r Range)
	// Fit reports whether the cache can hold all the files.
	Fit() bool
}

// Container tells a look at a few tensors from a load of them all, which no single
// open file shows. During a load in stored order it announces what follows the
// reader. During a load in any other order it has the whole container cached. It is
// safe for concurrent use. Its lock is taken after a Window's.
type Container struct {
	files Files
	size  int64

	mu   sync.Mutex
	load load
	// pending is what the holder of mu will announce.
	pending announcements
}

// announcements are calls of Files that wait until the locks are released.
type announcements struct {
	files       Files
	soon, later []Range
}

func (a announcements) send() {
	for _, r := range a.soon {
		a.files.WillNeed(r)
	}
	for _, r := range a.later {
		a.files.MayNeed(r)
	}
}

// load is what has been read since the last long pause.
type load struct {
	lastRead time.Time
	// tensors holds the offsets of those that were opened or mostly read.
	tensors map[int64]struct{}
	// partial holds the bytes that were read of each tensor of a plain file. It has 0
	// for one whose start was announced.
	partial map[int64]int64
	// started holds the offsets of large tensors of which little but the start was read.
	started map[int64]struct{}
	// bytes is the size of tensors together, and largest that of the largest.
	bytes, largest int64

	// inOrder is the reads since the last jump, and runTensors counts their tensors.
	inOrder    run
	runTensors int
	jumped     bool
	// kept is how many of the container's bytes went to MayNeed.
	kept int64
}

// NewContainer returns the history of a container of size bytes.
func NewContainer(files Files, size int64) *Container { return &Container{files: files, size: size} }

// OpenTensor notes that a program has opened all of a tensor, whose file has the
// window w. Reads of that file then move the container's window too.
func (c *Container) OpenTensor(tensor Range, w *Window) {
	c.Open(tensor)
	// A cast or a header makes the file's size differ from the stored one.
	scale := float64(tensor.Length) / float64(max(w.extent.Length, 1))
	w.guide = func(r read) (int64, announcements) {
		c.lock()
		c.follow(tensor.Offset+int64(float64(r.off)*scale), int64(float64(r.n)*scale), 0)
		return w.extent.Length, c.unlock()
	}
}

// Open notes that a program wants a tensor, or a group of records.
func (c *Container) Open(tensor Range) {
	c.lock()
	c.follow(tensor.Offset, 0, 0)
	c.count(tensor)
	c.follow(tensor.Offset, 0, 0)
	c.unlock().send()
}

// lock takes c.mu, and forgets a load that has ended.
func (c *Container) lock() {
	c.mu.Lock()
	if time.Since(c.load.lastRead) > loadPause {
		c.load = load{tensors: make(map[int64]struct{}), partial: make(map[int64]int64), started: make(map[int64]struct{})}
	}
	c.load.lastRead = time.Now()
}

// unlock releases c.mu, and returns what the caller must send.
func (c *Container) unlock() announcements {
	defer c.mu.Unlock()
	pending := c.pending
	pending.files, c.pending = c.files, announcements{}
	return pending
}

func (c *Container) count(tensor Range) {
	l := &c.load
	if _, counted := l.tensors[tensor.Offset]; !counted {
		l.tensors[tensor.Offset] = struct{}{}
		delete(l.started, tensor.Offset)
		l.bytes, l.largest = l.bytes+tensor.Length, max(l.largest, tensor.Length)
		l.runTensors++
	}
}

// follow notes a read, and announces what a load will want next.
func (c *Container) follow(off, n, unasked int64) {
	l, r := &c.load, &c.load.inOrder
	// Loaders take the tensors of one layer in any order, and copy each with
	// several threads, so only a long jump ends a run.
	if far := off < r.next-firstWindow || off > max(r.announced, r.next+firstWindow); far || len(l.tensors) == 0 {
		l.jumped = len(l.tensors) > 0
		*r, l.runTensors = run{start: off, next: off}, 0
	}
	r.start, r.next, r.length = min(r.start, off), max(r.next, off+n), r.length+n
	switch {
	// The kernel reads the small neighbours of a tensor along with it.
	case len(l.tensors) < loadTensors || l.bytes-l.largest < unasked:
	case (l.jumped || c.size <= firstWindow) && c.files.Fit():
		if to := min(c.size, int64(len(l.tensors)-loadTensors+1)*keepStep); to > l.kept {
			c.pending.later = append(c.pending.later, Range{l.kept, to - l.kept})
			l.kept = to
		}
	case l.runTensors >= loadTensors:
		from := cmp.Or(r.announced, r.start)
		if to := min(windowEnd(r.next, max(r.length, firstWindow/windowGrowth)), c.size); to > from {
			c.pending.soon = append(c.pending.soon, Range{from, to - from})
			r.announced = to
		}
	}
}
