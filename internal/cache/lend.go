package cache

import (
	"context"
	"time"

	"ndfs/internal/extent"
)

// Lend implements extent.Source. Each block comes from a buffer if one has or
// expects it, else from the cache file, else from a new fetch.
func (f *File) Lend(ctx context.Context, loan *extent.Loan, off, n int64) error {
	if f.object.Whole {
		return f.lendWhole(ctx, loan, off, n)
	}
	_, _ = f.requireEntry() // the read works without one
	if err := f.keepIfAsked(ctx, blocksOf(off, n)); err != nil {
		return err
	}
	r := f.beginRead(blocksOf(off, n))
	loan.OnReturn(r.end)
	if r.findInBuffers() {
		r.findOnDisk()
	}
	err := r.fetchRest(ctx)
	if r.count(err); err != nil {
		return err
	}
	r.markRead(off, n)
	r.addTo(loan, off, n)
	return nil
}

// read gathers a run of blocks, and keeps them where they are until end.
type read struct {
	file   *File
	blocks span
	// buffers holds, by segment, those of which the read is a user.
	buffers map[int64]*buffer
	// onDisk holds the blocks that come from the cache file.
	onDisk blockSet
	// held is set if the read holds its blocks in the cache file.
	held   bool
	waited bool
}

func (f *File) beginRead(blocks span) *read {
	return &read{file: f, blocks: blocks, buffers: make(map[int64]*buffer)}
}

func (r *read) end() error {
	if r.held {
		r.file.entry().release(r.blocks)
	}
	if c := r.file.cache; len(r.buffers) > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, b := range r.buffers {
			c.release(b)
		}
		c.startFetching()
	}
	return nil
}

func (r *read) count(err error) {
	if r.waited || err != nil {
		r.file.cache.misses.Add(1)
	} else {
		r.file.cache.hits.Add(1)
	}
}

// use makes the read a user of a segment's buffer. The caller holds Cache.mu.
func (r *read) use(segment int64, now time.Time) {
	if r.buffers[segment] == nil {
		r.buffers[segment] = r.file.cache.bufferOf(r.file, segment, now)
	}
}

// findInBuffers reports whether any blocks are left, and notes those in onDisk as
// candidates for findOnDisk.
func (r *read) findInBuffers() (left bool) {
	r.file.cache.mu.Lock()
	defer r.file.cache.mu.Unlock()
	r.onDisk = make(blockSet)
	now := time.Now()
	for segment, part := range r.blocks.bySegment() {
		buffered := part & r.file.buffered(segment)
		if buffered != 0 {
			r.use(segment, now)
		}
		r.onDisk.add(segment, part&^buffered)
	}
	return len(r.onDisk) > 0
}

// findOnDisk leaves in onDisk the blocks that the cache file has, whole and sound.
func (r *read) findOnDisk() {
	e := r.file.entry()
	if r.held = e != nil && e.hold(r.blocks) == nil; !r.held {
		clear(r.onDisk)
		return
	}
	r.onDisk = e.check(r.blocks, r.onDisk)
}

// fetchRest fetches the blocks that are nowhere, and waits until the buffers have
// all that are not in onDisk.
func (r *read) fetchRest(ctx context.Context) error {
	f, c := r.file, r.file.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	missing, now := make(blockSet), time.Now()
	for segment, part := range r.blocks.bySegment() {
		if part &^= r.onDisk[segment]; part != 0 {
			r.use(segment, now)
			missing.add(segment, part&^f.buffered(segment))
		}
	}
	if len(missing) > 0 {
		if err := f.recentFailure(); err != nil {
			return err
		}
	}
	for run := range missing.runs(r.blocks) {
		// A reader who has overtaken the queue takes the rest of the buffer with it.
		for run.end%segmentBlocks != 0 && run.end >= r.blocks.end && (f.announced[soon].has(run.end) || f.announced[later].has(run.end)) {
			run.end++
		}
		for ; run.len() > 0; run.first += f.maxChunk() {
			f.startFetch(span{run.first, min(run.first+f.maxChunk(), run.end)}, now)
		}
	}
	for segment, part := range r.blocks.bySegment() {
		if part &^= r.onDisk[segment]; part != 0 {
			if err := r.await(ctx, r.buffers[segment], part); err != nil {
				return err
			}
		}
	}
	return nil
}

// await waits for pending blocks. The caller holds Cache.mu, which is released meanwhile.
func (r *read) await(ctx context.Context, b *buffer, blocks mask) error {
	for b.pending&blocks != 0 {
		w := waiter{blocks, make(chan struct{})}
		b.waiters, r.waited = append(b.waiters, w), true
		r.file.cache.mu.Unlock()
		select {
		case <-w.ready:
			r.file.cache.mu.Lock()
		case <-ctx.Done():
			r.file.cache.mu.Lock()
			return context.Cause(ctx)
		}
	}
	if blocks&^b.filled != 0 {
		return b.err
	}
	return nil
}

// followedBlocks is how far a reader may go on alone before another, who was reading
// the same bytes behind it, is taken to have stopped.
const followedBlocks = 64 * segmentBlocks

// markRead notes the blocks whose last byte is in the range. The reader of the
// next range still needs a block that this one ends within.
func (r *read) markRead(off, n int64) {
	f, finished := r.file, r.blocks
	if off+n < f.object.Size {
		finished.end = (off + n) / blockBytes
	}
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	for segment, part := range finished.bySegment() {
		if b := r.buffers[segment]; b != nil {
			b.unread &^= part
			// The disk may have room by now for what is wanted a second time.
			if again := part & f.read[segment] & b.rejected; again != 0 {
				b.rejected &^= again
				f.writeBehind(b, again)
			}
		}
		if f.followed -= part.count(); part&f.read[segment] != 0 {
			f.followed = followedBlocks
		}
		f.read.add(segment, part)
	}
}

// addTo lends the range in as few pieces as it lies in.
func (r *read) addTo(loan *extent.Loan, off, n int64) {
	for end := off + n; off < end; {
		block := off / blockBytes
		onDisk, next := r.onDisk.has(block), block+1
		for next < r.blocks.end && r.onDisk.has(next) == onDisk && (onDisk || next%segmentBlocks != 0) {
			next++
		}
		stop := min(next*blockBytes, end)
		if onDisk {
			mapping := r.file.entry().mapping
			loan.AddMapped(mapping.Bytes()[off:stop], mapping, off)
		} else {
			r.buffers[block/segmentBlocks].addTo(loan, off, stop-off)
		}
		off = stop
	}
}

func (b *buffer) addTo(loan *extent.Loan, off, n int64) {
	if data, at := b.bytes(off, n); b.arena == nil {
		loan.Add(data)
	} else {
		loan.AddMapped(data, b.arena, int64(b.slot)*segmentBytes+at)
	}
}
