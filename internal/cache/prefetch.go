package cache

import (
	"math/bits"
	"slices"
	"sync"
)

const (
	// prefetchers bounds announced fetches. Those that a reader is waiting for
	// start at once, beside them.
	prefetchers = 32
	// An announced range is cut into about this many requests, of minChunk to
	// maxChunk blocks.
	requestsPerRange = 8
	minChunk         = segmentBlocks
	maxChunk         = 16 * segmentBlocks
	// At most this share of the cache is fetched ahead of its readers, lest it
	// evict what they have yet to read.
	windowShare = 4
)

// WillNeed implements extent.Source.
func (f *File) WillNeed(off, n int64) {
	if f.entry == nil {
		return
	}
	blocks := blocksOf(off, n)
	now := span{blocks.first, min(blocks.end, blocks.first+max(f.window()-f.cache.prefetch.backlog(), 0))}
	f.schedule(now, soon)
	if now.end == blocks.end {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if d := f.deferred; d.len() > 0 && d.first <= now.end && now.end <= d.end+segmentBlocks {
		f.deferred.end = max(d.end, blocks.end)
	} else {
		f.deferred = span{now.end, blocks.end}
	}
}

// MayNeed fetches a range when nothing more urgent is waiting.
func (f *File) MayNeed(off, n int64) {
	if f.entry != nil {
		f.schedule(blocksOf(off, n), later)
	}
}

// Holds reports whether n bytes fit in the cache with some room to spare.
func (c *Cache) Holds(n int64) bool {
	return c.Prepare() == nil && n <= c.space.capacity.Load()/8*7
}

// window is in blocks.
func (f *File) window() int64 { return f.entry.space.capacity.Load() / windowShare / blockBytes }

// resume takes up deferred blocks as a reader comes near them.
func (f *File) resume(reading span) {
	window := f.window()
	var next span
	f.mu.Lock()
	if d := f.deferred; reading.first < d.end && reading.end+window/2 >= d.first {
		next = span{max(d.first, reading.first), min(d.end, reading.end+window)}
		f.deferred.first = next.end
	}
	f.mu.Unlock()
	f.schedule(next, soon)
}

func (f *File) schedule(blocks span, when urgency) {
	if blocks.len() > 0 {
		chunk := int64(1) << bits.Len64(uint64(blocks.len()/requestsPerRange/2))
		f.cache.prefetch.add(&job{file: f, blocks: blocks, chunk: min(max(chunk, minChunk), maxChunk)}, when)
	}
}

// prefetch fetches what is missing of blocks. A reader will meet any error again.
func (f *File) prefetch(blocks span) {
	if f.ctx.Err() != nil || f.entry.mapping.Retain() != nil {
		f.cache.prefetch.drop(f)
		return
	}
	defer f.entry.mapping.Release() //nolint:errcheck // as in entry.release
	_, _, started, _ := f.claim(blocks)
	var flying sync.WaitGroup
	for _, fl := range started {
		flying.Go(func() { f.fly(fl) })
	}
	flying.Wait()
}

type urgency int

const (
	soon urgency = iota
	later
)

type job struct {
	file   *File
	blocks span
	chunk  int64
}

// scheduler hands out announced ranges a chunk at a time, in order.
type scheduler struct {
	mu      sync.Mutex
	queues  [later + 1][]*job
	queued  [later + 1]int64 // blocks
	workers int
}

func (s *scheduler) backlog() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queued[soon]
}

func (s *scheduler) add(j *job, when urgency) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queues[when] = append(s.queues[when], j)
	s.queued[when] += j.blocks.len()
	for range min(ceilDiv(j.blocks.end, j.chunk)-j.blocks.first/j.chunk, int64(prefetchers-s.workers)) {
		s.workers++
		go s.work()
	}
}

func (s *scheduler) work() {
	for file, blocks := s.next(); file != nil; file, blocks = s.next() {
		file.prefetch(blocks)
	}
}

// next retires the calling worker if there is nothing to do.
func (s *scheduler) next() (*File, span) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for when, queue := range s.queues {
		if len(queue) == 0 {
			continue
		}
		j := queue[0]
		// Aligned, because a store reads and checks whole blocks of its own.
		blocks := span{j.blocks.first, min((j.blocks.first/j.chunk+1)*j.chunk, j.blocks.end)}
		s.queued[when] -= blocks.len()
		if j.blocks.first = blocks.end; j.blocks.len() == 0 {
			queue[0], s.queues[when] = nil, queue[1:]
		}
		return j.file, blocks
	}
	s.workers--
	return nil, span{}
}

// drop forgets all that was announced for a file.
func (s *scheduler) drop(f *File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for when, queue := range s.queues {
		s.queues[when] = slices.DeleteFunc(queue, func(j *job) bool {
			if j.file == f {
				s.queued[when] -= j.blocks.len()
			}
			return j.file == f
		})
	}
}
