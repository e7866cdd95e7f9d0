package cache

import (
	"slices"
	"time"
)

const (
	// aheadBuffers bounds the buffers that are busy when a fetch ahead starts.
	aheadBuffers = 160
	// maxBuffers leaves some more for readers who are waiting. Beyond it, a read
	// gets a buffer from the heap that lasts only as long as the read.
	maxBuffers = 184
	// idleTime is how long the pool keeps its memory after its last use.
	idleTime = 5 * time.Second
)

// pool shares one arena's buffers among all files. Cache.mu guards it.
type pool struct {
	// arena is nil while no buffer is in use.
	arena   *arena
	buffers []*buffer
	usedAt  time.Time
	// trimmer is set while the pool has an arena.
	trimmer *time.Timer
}

// spare returns how many buffers fetches ahead may take now.
func (p *pool) spare(now time.Time) int {
	spare := aheadBuffers
	for _, b := range p.buffers {
		if !b.reusable(now) {
			spare--
		}
	}
	return spare
}

// bufferOf returns the buffer of a segment, with one more user. It never waits,
// since its caller may hold other buffers, and so could wait for itself.
func (c *Cache) bufferOf(f *File, segment int64, now time.Time) *buffer {
	b := f.buffers[segment]
	if b == nil {
		b = c.newBuffer(now)
		b.file, b.segment = f, segment
		f.buffers[segment] = b
	}
	b.users++
	b.usedAt, c.pool.usedAt = now, now
	return b
}

func (c *Cache) newBuffer(now time.Time) *buffer {
	p := &c.pool
	if len(p.buffers) >= aheadBuffers {
		// Dropping what is on the disk loses nothing, so that comes first.
		oldest := p.oldest(func(b *buffer) bool { return b.unwritten == 0 && b.reusable(now) })
		if oldest == nil {
			oldest = p.oldest(func(b *buffer) bool { return b.reusable(now) })
		}
		if oldest == nil && len(p.buffers) == maxBuffers {
			oldest = p.oldest(func(b *buffer) bool { return b.users == 0 })
		}
		if oldest != nil {
			c.drop(oldest)
		}
	}
	if p.arena == nil {
		// Without an arena, as when descriptors run out, reads are slow but work.
		if p.arena, _ = newArena(maxBuffers); p.arena != nil {
			p.trimmer = time.AfterFunc(idleTime, c.trimIfIdle)
		}
	}
	if p.arena == nil || len(p.buffers) == maxBuffers {
		return &buffer{data: make([]byte, segmentBytes)}
	}
	slot := slices.Index(p.arena.taken, false)
	p.arena.taken[slot] = true
	b := &buffer{arena: p.arena, slot: slot, data: p.arena.slot(slot)}
	p.buffers = append(p.buffers, b)
	return b
}

func (p *pool) oldest(accept func(*buffer) bool) (oldest *buffer) {
	for _, b := range p.buffers {
		if (oldest == nil || b.usedAt.Before(oldest.usedAt)) && accept(b) {
			oldest = b
		}
	}
	return oldest
}

// release ends one use of a buffer. The caller then calls startFetching.
func (c *Cache) release(b *buffer) {
	b.users--
	if b.users == 0 && (b.arena == nil || b.filled == 0 || b.file.closed && b.unwritten == 0) {
		c.drop(b)
	}
}

// drop frees a buffer that has no users.
func (c *Cache) drop(b *buffer) {
	c.uncachedBytes.Add(b.file.bytesIn(b.segment, b.unwritten))
	delete(b.file.buffers, b.segment)
	if b.arena != nil {
		b.arena.taken[b.slot] = false
		c.pool.buffers = slices.DeleteFunc(c.pool.buffers, func(other *buffer) bool { return other == b })
	}
}

func (c *Cache) trimIfIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.pool.usedAt) >= idleTime {
		c.trim()
	}
	if c.pool.arena != nil {
		c.pool.trimmer.Reset(idleTime)
	}
}

// trim frees the buffers that nobody will miss, and their memory.
func (c *Cache) trim() {
	p := &c.pool
	for _, b := range slices.Clone(p.buffers) {
		if b.users == 0 && b.unwritten == 0 && !b.costly() {
			c.drop(b)
		}
	}
	switch {
	case p.arena == nil:
	case len(p.buffers) > 0:
		p.arena.shrink()
	default:
		p.trimmer.Stop()
		p.arena.close()
		p.arena = nil
	}
}
