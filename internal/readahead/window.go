package readahead

import (
	"math/bits"
	"slices"
	"sync"

	"ndfs/internal/extent"
)

// Window announces what the readers of one open file are likely to read next. It
// is safe for concurrent use.
type Window struct {
	extent extent.Extent
	// guide, if set, is told of each read, and returns how far the window may reach.
	guide func(r read) (limit int64, others announcements)

	mu sync.Mutex
	// runs holds the one that was used last at the end.
	runs []run
	// pageRead is the size of the largest read for the page cache.
	pageRead int64
}

// read is a read that is about to happen.
type read struct {
	off, n, pageRead int64
	// fromStart says that the program itself has read all that comes before.
	fromStart bool
}

// unasked returns how far the kernel may read beyond what a program asked for.
func (r read) unasked() int64 { return min(8*r.pageRead, 2*KernelBytes) }

// around returns how much the kernel reads around a page fault. It splits a large
// amount into several reads, and doubles it for a file that PyTorch has mapped.
func (r read) around() int64 {
	if r.pageRead < maxPageRead {
		return r.pageRead
	}
	return 2 * KernelBytes
}

// run is reads that follow one another.
type run struct {
	start, next int64
	length      int64 // the bytes read, which may be fewer than next-start
	announced   int64 // where announcements have reached
}

// NewWindow returns a window that has announced nothing.
func NewWindow(e extent.Extent) *Window { return &Window{extent: e} }

// Peek announces a little of the start. The rest waits to see how it is read.
func (w *Window) Peek() { w.start(headBytes, 0) }

// Start announces the start, for a reader who probably wants all that follows.
func (w *Window) Start() { w.start(firstWindow, 0) }

// StartAll opens the window fully, for a reader who is sure to read everything.
func (w *Window) StartAll() { w.start(maxWindow, maxWindow) }

func (w *Window) start(announced, credit int64) {
	w.mu.Lock()
	w.runs = []run{{length: credit, announced: announced}}
	w.mu.Unlock()
	w.extent.WillNeed(0, announced)
}

// Observe notes a read that a program is about to make.
func (w *Window) Observe(off, n int64) { w.observe(off, n, 0) }

// ObservePages notes a read for the page cache. The kernel reads around a fault and
// ahead of a read, so some of these show no wish of the program's. The size of its
// requests tells how many.
func (w *Window) ObservePages(off, n int64) { w.observe(off, n, n) }

func (w *Window) observe(off, n, pageRead int64) {
	w.mu.Lock()
	w.pageRead = max(w.pageRead, pageRead)
	r := w.extend(off, n)
	current := read{off, n, w.pageRead, w.pageRead == 0 && r.start == 0 && r.length >= r.next}
	limit, others := w.extent.Length, announcements{}
	if w.guide != nil {
		limit, others = w.guide(current)
	}
	from, to := w.advance(r, r.length-current.unasked(), limit)
	w.mu.Unlock()
	others.send()
	w.extent.WillNeed(from, to-from)
}

// extend adds a read to the run that it follows most closely, or begins a run.
func (w *Window) extend(off, n int64) *run {
	found, nearest := run{start: off, next: off}, -1
	for i, r := range w.runs {
		distance := abs(off - r.next)
		if distance <= min(reorderSlack, r.length+n) && (nearest < 0 || distance < abs(off-found.next)) {
			found, nearest = r, i
		}
	}
	if nearest >= 0 {
		w.runs = slices.Delete(w.runs, nearest, nearest+1)
	} else if len(w.runs) == maxRuns {
		w.runs = slices.Delete(w.runs, 0, 1)
	}
	found.next, found.length = max(found.next, off+n), found.length+n
	w.runs = append(w.runs, found)
	return &w.runs[len(w.runs)-1]
}

// advance returns the range that a run has newly earned with the bytes that the
// program asked for.
func (w *Window) advance(r *run, asked, limit int64) (from, to int64) {
	if asked < minRun {
		return 0, 0
	}
	for _, other := range w.runs {
		// Another thread has read from there on.
		if other.start >= r.next && other.length >= minRun {
			limit = min(limit, other.start)
		}
	}
	from, to = max(r.announced, r.next), min(windowEnd(r.next, asked), limit)
	r.announced = max(r.announced, to)
	return from, to
}

// windowEnd returns how far to announce for a reader at next, who has read so many
// bytes. It moves in round steps, which keeps requests large.
func windowEnd(next, read int64) int64 {
	window := min(read, maxWindow/windowGrowth) * windowGrowth
	step := int64(1) << bits.Len64(uint64(window/16))
	return (next + window) / step * step
}

func abs(n int64) int64 { return max(n, -n) }
