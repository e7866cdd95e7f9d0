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
	// idleTime is how long a buffer keeps its memory after its last use.
	idleTime = 5 * time.Second
)

// pool shares one arena's buffers among all files. Cache.mu guards it.
type pool struct {
	// arena is nil while no buffer is in use.
	arena   *arena
	buffers []*buffer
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
	b.usedAt = now
	return b
}

func (c *Cache) newBuffer(now time.Time) *buffer {
	p := &c.pool
	if len(p.buffers) >= aheadBuffers {
		if b := p.cheapest(now); b != nil && (b.reusable(now) || len(p.buffers) == maxBuffers) {
			c.drop(b)
		}
	}
	if p.arena == nil {
		// Without an arena, as when descriptors run out, reads are slow but work.
		if p.arena, _ = newArena(maxBuffers); p.arena != nil {
			p.trimmer = time.AfterFunc(idleTime, c.trimIdle)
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

// cheapest returns the buffer without users that is best given up, or nil.
func (p *pool) cheapest(now time.Time) (cheapest *buffer) {
	var lowest int
	for _, b := range p.buffers {
		var cost int
		switch {
		case b.users > 0:
			continue
		case !b.reusable(now):
			cost = 3
		case b.unread != 0:
			cost = 2
		case b.unwritten != 0:
			cost = 1
		}
		if cheapest == nil || cost < lowest || cost == lowest && b.usedAt.Before(cheapest.usedAt) {
			cheapest, lowest = b, cost
		}
	}
	return cheapest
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

func (c *Cache) trimIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trim(time.Now().Add(-idleTime))
	if c.pool.arena != nil {
		c.pool.trimmer.Reset(idleTime)
	}
}

// trim frees the buffers that nobody will miss, and their memory, unless they have been
// used since a time. So a trickle of reads does not hold all that a load once took.
func (c *Cache) trim(since time.Time) {
	p := &c.pool
	for _, b := range slices.Clone(p.buffers) {
		if b.users == 0 && b.unwritten == 0 && !b.costly() && !b.usedAt.After(since) {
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
