package catalog

import (
	"sync"
	"time"

	"ndfs/format"
)

const (
	// Whoever opens this many tensors, without a long pause, wants them all.
	widenAfter = 3
	habitPause = 10 * time.Second
	// Each further tensor earns this much more of the container, so that a look
	// at a few does not fetch a terabyte.
	widenStep = 1 << 30
	// When the container cannot be kept, a reader in stored order gets this much
	// ahead, of at most so many tensors.
	aheadBytes   = 64 << 20
	aheadTensors = 256
)

// habit is how a container's tensors have lately been opened.
type habit struct {
	mu       sync.Mutex
	opened   map[int]struct{}
	last     int
	lastTime time.Time
	// widened counts the container's bytes announced, and ahead is the first
	// tensor not announced.
	widened int64
	ahead   int
}

// Opened notes that someone is about to read all of a tensor, and fetches others
// once that looks like a habit.
func (ix *Index) Opened(position int) {
	if ix.catalog.Local() {
		return
	}
	h := &ix.habit
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.lastTime) > habitPause {
		h.opened, h.widened, h.ahead = make(map[int]struct{}), 0, 0
	}
	inOrder := position == h.last+1
	h.opened[position], h.last, h.lastTime = struct{}{}, position, time.Now()
	switch total := ix.Bytes(); {
	case len(h.opened) < widenAfter:
	case ix.catalog.cache.Holds(total):
		to := min(total, int64(len(h.opened)-widenAfter+1)*widenStep)
		ix.widen(h.widened, to)
		h.widened = to
	case inOrder:
		h.ahead = ix.fetchAfter(position, h.ahead)
	}
}

// widen announces a range of the container's files, taken one after another.
func (ix *Index) widen(from, to int64) {
	for _, file := range ix.Files {
		if off, end := max(from, 0), min(to, file.Size); off < end {
			if object, err := ix.catalog.Open(file); err == nil {
				object.Cached().MayNeed(off, end-off)
				object.Close()
			}
		}
		from, to = from-file.Size, to-file.Size
	}
}

// fetchAfter announces the tensors that follow position, except those before
// announced, and returns the first that it left.
func (ix *Index) fetchAfter(position, announced int) int {
	reader := ix.Open()
	defer reader.Close()
	next, room := position+1, int64(aheadBytes)
	for ; next < min(len(ix.Tensors), position+aheadTensors) && room > 0; next++ {
		span := ix.Tensors[next].Data
		if next >= announced && !ix.compressed(span) {
			reader.Locate(span).WillNeed(0, room)
		}
		room -= span.Length
	}
	return next
}

func (ix *Index) compressed(span format.Span) bool {
	return span.Member > 0 && ix.Members[span.Member-1].Codec != format.Stored
}
