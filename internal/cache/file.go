package cache

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"ndfs/internal/errkind"
	"ndfs/internal/extent"
	"ndfs/internal/memo"
)

// reopenPause is the time between tries to open a cache file.
const reopenPause = time.Second

// File is an open object: an extent.Source and an extent.Pinner.
type File struct {
	cache  *Cache
	object Object
	layout layout
	// opening is held while opened is set, and guards the outcome of the last try.
	opening sync.Mutex
	opened  atomic.Pointer[entry]
	openErr error
	triedAt time.Time
	// Fetches serve all readers, so they end with the file and not with a read.
	ctx    context.Context
	cancel context.CancelFunc
	// whole runs the one fetch of an Object.Whole.
	whole          memo.Group[struct{}]
	wholeAnnounced atomic.Bool

	// Cache.mu guards the rest.
	closed  bool
	buffers map[int64]*buffer
	// announced holds the blocks that wait for a fetch. No buffer has or expects them.
	announced [later + 1]blockSet
	lastJob   [later + 1]*job
	// failure is set from a failed fetch until one succeeds. Meanwhile only readers
	// fetch, and paused covers the announced blocks.
	failure  error
	failedAt time.Time
	paused   [later + 1]span
	// read holds the blocks that were lent. followed counts down, with each block that
	// is lent for the first time, from the last that was lent again.
	read     blockSet
	followed int64
	// keepUntil is moved on by each read that is Keeping.
	keepUntil time.Time
	// writing is set while a goroutine writes the file's buffers.
	writing bool
}

var (
	_ extent.Source = (*File)(nil)
	_ extent.Pinner = (*File)(nil)
)

// Open returns an object as a source, which works even if the directory does not.
func (c *Cache) Open(object Object) *File {
	f := &File{
		cache: c, object: object, layout: layout(object.Size),
		buffers: make(map[int64]*buffer), announced: [...]blockSet{{}, {}}, read: make(blockSet),
	}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	_, _ = f.requireEntry() // reported
	return f
}

// entry returns the cache file, or nil while there is none. Once set, it stays.
func (f *File) entry() *entry { return f.opened.Load() }

// requireEntry returns the cache file. If there is none yet, it tries to open it, since
// the cause may have passed, as when descriptors had run out.
func (f *File) requireEntry() (*entry, error) {
	if e := f.entry(); e != nil {
		return e, nil
	}
	f.opening.Lock()
	defer f.opening.Unlock()
	if f.entry() == nil && f.ctx.Err() == nil && time.Since(f.triedAt) >= reopenPause {
		f.openErr, f.triedAt = f.open(), time.Now()
	}
	return f.entry(), f.openErr
}

func (f *File) open() error {
	c, object := f.cache, f.object
	if object.Size == 0 {
		return errNotKept
	}
	var e *entry
	err := c.Prepare()
	if err == nil {
		if object.Whole && object.Size > c.space.limit {
			return errFull
		}
		e, err = openEntry(c.space, object.Key, object.Size, c.report)
	}
	if err != nil {
		c.report(err)
		// The cause is only text, so that it cannot decide the errno of a read.
		return fmt.Errorf("%w: %s", errNotKept, errkind.NameLimit(err).Error())
	}
	f.opened.Store(e)
	return nil
}

// Close stops all fetching. Loans and pins stay valid, and what has been fetched
// is still written.
func (f *File) Close() error {
	f.cancel()
	f.cache.mu.Lock()
	f.closed = true
	clear(f.announced[soon])
	clear(f.announced[later])
	for _, b := range f.buffers {
		b.users++
		f.cache.release(b) // drops it if it is idle and written
	}
	f.cache.startFetching()
	f.cache.mu.Unlock()
	f.opening.Lock()
	defer f.opening.Unlock()
	if f.entry() == nil {
		return nil
	}
	return f.entry().mapping.Release()
}

// Holds reports whether the cache file has the object's first, middle and last
// blocks, and some between. It is a quick guess at whether it has them all.
func (f *File) Holds() bool {
	const samples = 8
	for i := range int64(samples + 1) {
		block := (f.layout.blocks() - 1) * i / samples
		if !f.stored(span{block, block + 1}).has(block) {
			return false
		}
	}
	return true
}

// Has reports whether the cache file has all of a range just now.
func (f *File) Has(off, n int64) bool { return f.stored(blocksOf(off, n)).covers(blocksOf(off, n)) }

// buffered returns the blocks of a segment that a buffer has or expects. The
// caller holds Cache.mu.
func (f *File) buffered(segment int64) mask {
	if b := f.buffers[segment]; b != nil {
		return b.filled | b.pending
	}
	return 0
}

// stored returns those of the blocks that the cache file has just now. It does not
// check them, or keep them from eviction.
func (f *File) stored(blocks span) blockSet {
	if f.entry() == nil || f.entry().mapping.Retain() != nil {
		return nil
	}
	defer f.entry().mapping.Release()      //nolint:errcheck // as in entry.release
	table, _ := f.entry().readSums(blocks) // then none counts as stored
	return table.present(blocks.first)
}

// bytesIn returns the size of some blocks of a segment.
func (f *File) bytesIn(segment int64, blocks mask) int64 {
	size := blocks.count() * blockBytes
	if last := f.layout.blocks() - 1; blocks&(span{last, last + 1}).in(segment) != 0 {
		size -= f.layout.blocks()*blockBytes - f.object.Size
	}
	return size
}
