package cache

import (
	"math/bits"
	"time"
)

const (
	// aheadFetches bounds the fetches under way when one ahead starts. Those that a
	// reader is waiting for start at once, and the store bounds them all.
	aheadFetches = 48
	// A request is a segment, or this share of what its reader has to read first. One
	// connection is slow, so the bytes that are needed next come over many.
	requestShare = 8
	// requestBytes is the default for Object.RequestBytes. The buffers then have
	// room for enough requests to fill a fast link.
	requestBytes = 4 << 20
)

type urgency int

const (
	// soon is for blocks that a reader is about to read.
	soon urgency = iota
	// later is for blocks that are fetched into the cache file.
	later
)

// WillNeed implements extent.Source. The blocks wait in buffers for their reader,
// so it works whatever the size of the cache.
func (f *File) WillNeed(off, n int64) { f.request(blocksOf(off, n), soon) }

// MayNeed fetches a range into the cache file when nothing more urgent is waiting.
// The caller checks with Holds that it fits.
func (f *File) MayNeed(off, n int64) {
	if f.entry() != nil {
		f.request(blocksOf(off, n), later)
	}
}

func (f *File) request(blocks span, when urgency) {
	if f.object.Whole {
		f.prefetchWhole()
		return
	}
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	f.announce(blocks, when)
	f.cache.startFetching()
}

// job is a place in the queue for a file's announced blocks within a span. Blocks
// that were fetched meanwhile are no longer announced, and are passed over.
type job struct {
	file   *File
	blocks span
	when   urgency
}

// announce notes blocks that are to be fetched. The caller holds Cache.mu.
func (f *File) announce(blocks span, when urgency) {
	var added span
	for segment, part := range blocks.bySegment() {
		if when == later {
			part &^= f.read[segment] // whoever wants those again will ask
		}
		if part &^= f.buffered(segment) | f.announced[when][segment]; part != 0 && !f.closed {
			f.announced[when].add(segment, part)
			added = added.hull(span{max(blocks.first, segment*segmentBlocks), min(blocks.end, (segment+1)*segmentBlocks)})
		}
	}
	f.enqueue(added, when)
}

func (f *File) maxChunk() int64 { return max(f.object.RequestBytes, requestBytes) / blockBytes }

func (f *File) enqueue(blocks span, when urgency) {
	if blocks.len() == 0 {
		return
	}
	if f.failure != nil {
		f.paused[when] = f.paused[when].hull(blocks)
		return
	}
	// One job for a reader in order keeps its requests in order, and large.
	if j := f.lastJob[when]; j != nil && j.blocks.len() > 0 && j.blocks.first <= blocks.first && blocks.first <= j.blocks.end {
		j.blocks = j.blocks.hull(blocks)
		return
	}
	f.lastJob[when] = &job{f, blocks, when}
	f.cache.queues[when] = append(f.cache.queues[when], f.lastJob[when])
}

// resume ends the pause that a failure began. All that was announced before or
// during it is still fetched, so read-ahead has no holes.
func (f *File) resume() {
	f.failure, f.failedAt = nil, time.Time{}
	for when, blocks := range f.paused {
		f.paused[when] = span{}
		f.enqueue(blocks, urgency(when))
	}
}

// startFetching is called, under Cache.mu, after anything that may let a job go on.
func (c *Cache) startFetching() {
	if !c.dispatching && c.nextJob() != nil {
		c.dispatching = true
		go c.dispatch()
	}
}

// nextJob returns the queue whose first job can make a request now, or nil.
func (c *Cache) nextJob() *[]*job {
	for when := range c.queues {
		queue := &c.queues[when]
		for len(*queue) > 0 && !(*queue)[0].skipToAnnounced() {
			*queue = (*queue)[1:]
		}
		if len(*queue) == 0 {
			continue
		}
		if c.fetches >= aheadFetches {
			return nil
		}
		if int64(c.pool.spare(time.Now())) >= (*queue)[0].next().segments().len() {
			return queue
		}
		c.retryAfterGrace()
		return nil
	}
	return nil
}

// retryAfterGrace is for buffers that become reusable by waiting, of which no
// event tells.
func (c *Cache) retryAfterGrace() {
	if c.retrying {
		return
	}
	c.retrying = true
	time.AfterFunc(cheapGrace, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.retrying = false
		c.startFetching()
	})
}

// skipToAnnounced reports whether the job has anything left to fetch now.
func (j *job) skipToAnnounced() bool {
	if j.file.failure != nil {
		j.file.paused[j.when] = j.file.paused[j.when].hull(j.blocks)
	} else {
		for segment, part := range j.blocks.bySegment() {
			if part &= j.file.announced[j.when][segment]; part != 0 {
				j.blocks.first = segment*segmentBlocks + int64(bits.TrailingZeros64(uint64(part)))
				return true
			}
		}
	}
	j.blocks = span{}
	return false
}

// next returns the job's next chunk. It ends at a round offset, because a store
// reads and checks whole blocks of its own.
func (j *job) next() span {
	chunk := j.file.maxChunk()
	if j.when == soon && j.file.object.RequestBytes == 0 {
		var unread int64
		for _, b := range j.file.buffers {
			unread += b.unread.count()
		}
		share := int64(1) << bits.Len64(uint64(unread/requestShare/2))
		chunk = min(chunk, max(share, segmentBlocks))
	}
	return span{j.blocks.first, min((j.blocks.first/chunk+1)*chunk, j.blocks.end)}
}

// dispatch starts requests for as long as there are jobs and room for them. Jobs
// take turns, so that no reader waits for all that another has announced.
func (c *Cache) dispatch() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for queue := c.nextJob(); queue != nil; queue = c.nextJob() {
		j := (*queue)[0]
		chunk := j.next()
		c.mu.Unlock()
		stored := j.file.stored(chunk)
		c.mu.Lock()
		j.file.fetchAnnounced(chunk, stored)
		if len(*queue) > 1 && (*queue)[0] == j {
			*queue = append((*queue)[1:], j)
		}
	}
	c.dispatching = false
}

// fetchAnnounced starts requests for the announced blocks of a chunk that are not
// stored, as far as the bound on fetches allows.
func (f *File) fetchAnnounced(chunk span, stored blockSet) {
	missing := make(blockSet)
	for segment, part := range chunk.bySegment() {
		f.announced[soon].remove(segment, stored[segment])
		f.announced[later].remove(segment, stored[segment])
		missing.add(segment, part&(f.announced[soon][segment]|f.announced[later][segment]))
	}
	for run := range missing.runs(chunk) {
		if f.cache.fetches >= aheadFetches || f.failure != nil {
			return
		}
		f.startFetch(run, time.Now())
	}
}
