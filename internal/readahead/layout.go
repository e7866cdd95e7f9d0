package readahead

import (
	"cmp"
	"slices"

	"ndfs/internal/extent"
)

// Layout is where the tensors of a container of one file lie.
type Layout struct {
	Container *Container
	// Tensors are sorted by offset, and none is empty.
	Tensors []Range
}

// NewContainerWindow returns the window of a container that is opened as a plain
// file, as by a loader that maps it. The window then stops at the end of the tensor
// that is being read, and the container fetches others once it sees a load.
//
// layout must not wait. It returns nil for as long as the layout is unknown. It is
// not called for a look at the header, or for a copy of the whole file.
func NewContainerWindow(e extent.Extent, layout func() *Layout) *Window {
	var total int64 // guarded by the window's lock
	return &Window{extent: e, guide: func(r read) (limit int64, none announcements) {
		if total += r.n; total < minRun || r.fromStart {
			return e.Length, none
		}
		if known := layout(); known != nil {
			return known.observe(r)
		}
		// Until the layout is known, the kernel's reads for one tensor look like a copy.
		if total < 4*r.unasked() {
			return 0, none
		}
		return e.Length, none
	}}
}

// observe counts a tensor once more than half of it has been read, so that a reader
// of slices makes no load. It returns the end of the last tensor that r touches.
func (l *Layout) observe(r read) (limit int64, _ announcements) {
	first, _ := slices.BinarySearchFunc(l.Tensors, r.off, func(t Range, off int64) int { return cmp.Compare(t.end()-1, off) })
	c := l.Container
	c.lock()
	for i, t := range l.Tensors[first:] {
		if t.Offset >= r.off+r.n {
			break
		}
		limit = t.end()
		from, to := max(r.off, t.Offset), min(r.off+r.n, t.end())
		if c.load.partial[t.Offset] += max(to-from, 0); c.load.partial[t.Offset] > t.Length/2 {
			c.follow(from, 0, r.unasked())
			c.count(t)
			c.follow(from, max(to-from, 0), r.unasked())
		}
		if r.pageRead > 0 && from == t.Offset {
			l.noteStart(first+i, r.around())
		}
	}
	return limit, c.unlock()
}

// noteStart notes that the kernel has read the start of the tensor at a position.
//
// safetensors touches the first page of every tensor before it reads any, which would
// cost a round trip for each. So does a loader that wants only a slice of each. The
// starts of the next tensors are therefore fetched, but no more of them.
func (l *Layout) noteStart(position int, around int64) {
	load, pending := &l.Container.load, &l.Container.pending
	isSkipped := func(t Range) bool { return t.Length > around && load.partial[t.Offset] <= t.Length/2 }
	if t := l.Tensors[position]; isSkipped(t) {
		load.started[t.Offset] = struct{}{}
	}
	// A reader who goes in order shows itself sooner. The starts that came with the
	// header were read before the layout was known.
	isUntouched := func(t Range) bool { return t.Offset >= around/2 && load.partial[t.Offset] == 0 }
	inOrder := func() bool {
		before := l.Tensors[:position]
		return position < maxStarts && !slices.ContainsFunc(before, isUntouched) && slices.ContainsFunc(before, isSkipped)
	}
	if len(load.started) < minStarts && !inOrder() || load.kept >= l.Container.size {
		return
	}
	load.jumped = true // if this is a load, it will come back for the rest
	next := l.Tensors[position+1:]
	for _, t := range next[:min(len(next), max(len(load.started), 1)*startGrowth, maxStarts)] {
		if _, read := load.partial[t.Offset]; !read {
			load.partial[t.Offset] = 0
			from := max(t.Offset-around/2, 0)
			pending.soon = append(pending.soon, Range{from, min(t.Offset+around/2, l.Container.size) - from})
		}
	}
}
