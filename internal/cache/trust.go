package cache

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/internal/extent"
)

// syncDelay lets one sync cover many reads, and keeps it away from a short load.
const syncDelay = time.Second

// trust says which blocks of a cache file may be served without a check.
//
// A disk can lose a write that seemed to succeed. The block is then right for as long
// as its pages stay in memory, and zeros afterwards. Only a sync reports that. So a
// block is checked at each read, until a sync has succeeded after a check.
// That starts again whenever any process writes to its segment.
type trust struct {
	report func(error)
	// trusted has a bit for each block.
	trusted []atomic.Uint64
	// generations has, for each segment, the one that all that is known of it refers to.
	generations []atomic.Uint32
	// syncing is held during a sync, since only one of two would see a failure. It is
	// taken before mu.
	syncing sync.Mutex

	mu sync.Mutex
	// checked blocks wait for the next sync, and synced ones for the end of this one.
	checked, synced blockSet
	scheduled       bool
	// failure is set for ever once a sync has failed.
	failure error
}

// revoke is called before blocks are written. It fails if the disk has lost writes.
func (t *trust) revoke(blocks span) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for segment, part := range blocks.bySegment() {
		t.forget(segment, part)
	}
	return t.failure
}

// observe forgets a segment whose stamp shows a write since the last look.
func (t *trust) observe(segment int64, generation uint32) {
	if t.generations[segment].Load() == generation {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forget(segment, ^mask(0))
	t.generations[segment].Store(generation) // last, since it is read without the lock
}

func (t *trust) forget(segment int64, blocks mask) {
	t.trusted[segment].And(^uint64(blocks))
	t.checked.remove(segment, blocks)
	if t.synced != nil {
		t.synced.remove(segment, blocks)
	}
}

func (t *trust) covers(blocks span) bool {
	for segment, part := range blocks.bySegment() {
		if part&^mask(t.trusted[segment].Load()) != 0 {
			return false
		}
	}
	return true
}

// check returns those of the wanted blocks that are present and sound, and marks them
// as used. They lie within blocks that the caller holds. A damaged block is marked absent.
func (e *entry) check(within span, wanted blockSet) blockSet {
	table, _ := e.readSums(within) // then none counts as present
	sound := table.present(within.first)
	for segment := range within.bySegment() {
		sound.remove(segment, ^wanted[segment])
	}
	if len(sound) == 0 {
		return sound
	}
	// Writers set a stamp before the sums, so it is read after them.
	segments := within.segments()
	stamped, err := e.readStamps(segments)
	if err != nil {
		return make(blockSet)
	}
	checked := make(blockSet)
	for segment, part := range sound {
		e.trust.observe(segment, stamped.generation(segment-segments.first))
		e.markRead(segment, stamped.at(segment-segments.first))
		checked.add(segment, part&^mask(e.trust.trusted[segment].Load()))
	}
	if len(checked) == 0 {
		return sound
	}
	for run := range checked.runs(within) {
		for block := run.first; block < run.end; block++ {
			if e.sumOf(block) != table.at(block-within.first) {
				segment, one := block/segmentBlocks, mask(1)<<(block%segmentBlocks)
				sound.remove(segment, one)
				checked.remove(segment, one)
				_ = e.write(make(sums, sumBytes), e.sumAt(block)) // else it is found damaged again
			}
		}
	}
	e.syncSoon(checked)
	return sound
}

// sumOf returns 0 for a block that cannot be read.
func (e *entry) sumOf(block int64) (sum uint32) {
	off, n := e.bytesOf(span{block, block + 1})
	_ = extent.CatchFault(func() error {
		sum = checksum(e.mapping.Bytes()[off:][:n])
		return nil
	})
	return sum
}

func (e *entry) syncSoon(checked blockSet) {
	t := &e.trust
	t.mu.Lock()
	defer t.mu.Unlock()
	for segment, part := range checked {
		t.checked.add(segment, part)
	}
	if t.scheduled || t.failure != nil {
		return
	}
	t.scheduled = true
	time.AfterFunc(syncDelay, func() {
		if e.mapping.Retain() == nil {
			_ = e.sync()            // reported
			_ = e.mapping.Release() // as in entry.release
		}
	})
}

// requireTrusted returns once the disk has blocks that the caller holds.
func (e *entry) requireTrusted(blocks span) error {
	if e.trust.covers(blocks) {
		return nil
	}
	// Those that were read from the disk have had their check.
	if err := e.sync(); err != nil || e.trust.covers(blocks) {
		return err
	}
	if !e.check(blocks, blocks.set()).covers(blocks) {
		return fmt.Errorf("%w: the disk lost writes to %s", errNotKept, e.file.Name())
	}
	return e.sync()
}

// sync makes the checked blocks trusted. The caller keeps the file open.
func (e *entry) sync() error {
	t := &e.trust
	t.syncing.Lock()
	defer t.syncing.Unlock()
	t.mu.Lock()
	t.synced, t.checked, t.scheduled = t.checked, make(blockSet), false
	failure := t.failure
	t.mu.Unlock()
	if failure != nil {
		return failure
	}
	if err := uninterrupted(func() error { return unix.Fdatasync(int(e.file.Fd())) }); err != nil {
		failure = fmt.Errorf("%w: the disk lost writes to %s: %w", errNotKept, e.file.Name(), err)
		t.report(failure)
		// A process that opened the file after this would not be told of the loss.
		_ = os.Remove(e.file.Name())
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failure = failure; failure == nil {
		for segment, part := range t.synced {
			t.trusted[segment].Or(uint64(part))
		}
	}
	t.synced = nil
	return failure
}
