package cache

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"ndfs/internal/extent"
)

// pinStep is how many blocks Pin waits for and writes at a time.
const pinStep = batchSegments * segmentBlocks

type keepKey struct{}

// Keeping returns a context for reads whose purpose is to fill the cache. They wait
// for the disk, however slow it is. Stats.Bypassed counts those that it refused.
func Keeping(ctx context.Context) context.Context { return context.WithValue(ctx, keepKey{}, true) }

// keepTime is how long after such a read all fetches of the file are for keeping.
const keepTime = time.Second

// keepIfAsked puts blocks on the disk if ctx is from Keeping, and there is room.
func (f *File) keepIfAsked(ctx context.Context, blocks span) error {
	if ctx.Value(keepKey{}) == nil || f.entry() == nil || f.entry().hold(blocks) != nil {
		return nil
	}
	defer f.entry().release(blocks)
	f.cache.mu.Lock()
	f.keepUntil = time.Now().Add(keepTime)
	f.cache.mu.Unlock()
	if err := f.requireOnDisk(ctx, blocks); !errors.Is(err, errNotKept) {
		return err
	}
	return nil
}

// Pin implements extent.Pinner. It returns once the cache file has the range.
func (f *File) Pin(ctx context.Context, pins *extent.Pins, off, n int64) (*os.File, int64, error) {
	file, err := f.pin(ctx, pins, off, n)
	if errors.Is(err, errNotKept) {
		err = fmt.Errorf("%w: %w", extent.ErrNotShareable, err)
	}
	return file, off, err
}

func (f *File) pin(ctx context.Context, pins *extent.Pins, off, n int64) (*os.File, error) {
	if e, err := f.requireEntry(); err != nil {
		return nil, err
	} else if n > e.space.capacity.Load() {
		return nil, errFull
	}
	blocks := blocksOf(off, n)
	if err := f.entry().hold(blocks); err != nil {
		return nil, err
	}
	defer f.entry().release(blocks)
	f.MayNeed(off, n)
	f.WillNeed(off, n)
	for first := blocks.first; first < blocks.end; first += pinStep {
		if err := f.requireOnDisk(ctx, span{first, min(first+pinStep, blocks.end)}); err != nil {
			return nil, err
		}
	}
	// The recipient checks nothing, so the disk must have the blocks.
	if err := f.entry().requireTrusted(blocks); err != nil {
		return nil, err
	}
	file, err := pins.File(f, f.entry().mapping.Reopen)
	if err != nil {
		return nil, err
	}
	// Whole segments, so that the kernel merges neighbouring pins into one lock.
	segments := blocks.segments()
	return file, readLock(file, segments.first*segmentBytes, segments.len()*segmentBytes)
}

// requireOnDisk returns once the cache file has blocks that the caller holds.
func (f *File) requireOnDisk(ctx context.Context, blocks span) error {
	if f.object.Whole {
		return f.requireWhole(ctx, blocks)
	}
	r := f.beginRead(blocks)
	defer r.end() //nolint:errcheck // never fails
	if r.onDisk = f.entry().check(blocks, blocks.set()); r.onDisk.covers(blocks) {
		f.cache.hits.Add(1)
		return nil
	}
	err := r.fetchRest(ctx)
	if r.count(err); err != nil {
		return err
	}
	// Under this lock no batch is half written, so what is absent now is left to write.
	f.entry().writing.Lock()
	defer f.entry().writing.Unlock()
	stored, rest := f.entry().check(blocks, blocks.set()), newBatch()
	f.cache.mu.Lock()
	for segment, b := range r.buffers {
		b.unread &^= blocks.in(segment)
		rest.add(b, blocks.in(segment)&b.filled&^stored[segment])
	}
	f.cache.mu.Unlock()
	return f.write(rest)
}
