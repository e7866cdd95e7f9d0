package cache

import "encoding/binary"

const (
	// batchSegments is the most buffers that one write keeps from being reused.
	batchSegments = 8
	// A shorter run is not worth a wait for the disk.
	minDirectBlocks = 16
)

// writeBehind has newly filled blocks written to the cache file. The caller holds Cache.mu.
func (f *File) writeBehind(b *buffer, blocks mask) {
	if blocks == 0 {
		return
	}
	// A writer retains the mapping, which keeps the file open.
	if f.entry() == nil || !f.writing && f.entry().mapping.Retain() != nil {
		b.rejected |= blocks
		f.cache.bypass(f.bytesIn(b.segment, blocks), nil) // Open has reported why
		return
	}
	b.unwritten |= blocks
	b.keep = b.keep || b.usedAt.Before(f.keepUntil)
	if !f.writing {
		f.writing = true
		f.cache.writers++
		go f.writeAll()
	}
}

func (f *File) writeAll() {
	c := f.cache
	for more := true; more; {
		f.entry().writing.Lock()
		c.mu.Lock()
		next := f.nextBatch()
		more = len(next.buffers) > 0
		f.writing = more
		c.mu.Unlock()
		if more {
			_ = f.write(next) // counted in Stats
		}
		f.entry().writing.Unlock()
	}
	_ = f.entry().mapping.Release() // as in entry.release
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writers--
	c.written.Broadcast()
}

// batch is blocks to write, in buffers of which it is a user.
type batch struct {
	blocks  blockSet
	buffers map[int64]*buffer
	// within covers the blocks.
	within span
	// direct lets long runs go around the page cache. That costs the processor no
	// copy and no new page, but their next reader waits for the disk.
	direct bool
}

func newBatch() *batch { return &batch{blocks: make(blockSet), buffers: make(map[int64]*buffer)} }

// add takes over the writing of filled blocks. The caller holds Cache.mu.
func (w *batch) add(b *buffer, blocks mask) {
	b.users++
	b.unwritten &^= blocks
	w.blocks[b.segment], w.buffers[b.segment] = blocks, b
	w.within = w.within.hull(span{b.segment * segmentBlocks, (b.segment + 1) * segmentBlocks})
}

// nextBatch takes unwritten buffers that follow one another. Those to be kept come
// first, since nothing else frees them. The caller holds Cache.mu.
func (f *File) nextBatch() *batch {
	w := newBatch()
	for _, keep := range []bool{true, false} {
		waits := func(b *buffer) bool { return b != nil && b.unwritten != 0 && b.keep == keep }
		var first *buffer
		for _, b := range f.buffers {
			if waits(b) && (first == nil || b.segment < first.segment) {
				first = b
			}
		}
		if first != nil {
			for b := first; len(w.buffers) < batchSegments && waits(b); b = f.buffers[b.segment+1] {
				w.add(b, b.unwritten)
			}
			// At the end, the page cache is the quickest way to be done.
			w.direct = !keep && !f.closed && !f.cache.closing
			break
		}
	}
	return w
}

// write stores a batch and releases its buffers. The caller holds entry.writing.
func (f *File) write(w *batch) (err error) {
	var lost int64
	for run := range w.blocks.runs(w.within) {
		off, n := f.layout.bytesOf(run)
		var pieces [][]byte
		var table sums
		for block := run.first; block < run.end; block++ {
			table = binary.LittleEndian.AppendUint32(table, w.buffers[block/segmentBlocks].sums[block%segmentBlocks])
		}
		for segment := range run.bySegment() {
			piece, _ := w.buffers[segment].bytes(off, n)
			pieces = append(pieces, piece)
		}
		if failed := f.entry().store(run, pieces, table, w.direct && run.len() >= minDirectBlocks); failed != nil {
			lost, err = lost+n, failed
		}
	}
	c := f.cache
	if err != nil {
		c.bypass(lost, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		clear(f.announced[later]) // they would be fetched for nothing
	}
	for segment, b := range w.buffers {
		if err != nil {
			b.rejected |= w.blocks[segment]
		}
		c.release(b)
	}
	c.startFetching()
	return err
}
