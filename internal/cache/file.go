package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"ndfs/internal/extent"
)

// File is an open object: an extent.Source and an extent.Pinner.
type File struct {
	cache  *Cache
	object Object
	// entry is nil when the object cannot be cached at all.
	entry *entry
	// Fetches serve all readers, so they end with the file and not with a read.
	ctx    context.Context
	cancel context.CancelFunc

	mu       sync.Mutex
	flights  map[*flight]struct{}
	failure  error
	failedAt time.Time
	// deferred holds announced blocks for which there was no room yet.
	deferred span
}

var (
	_ extent.Source = (*File)(nil)
	_ extent.Pinner = (*File)(nil)
)

// Open returns an object as a source, which works even if the directory does not.
func (c *Cache) Open(object Object) *File {
	f := &File{cache: c, object: object, flights: make(map[*flight]struct{})}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	if object.Size == 0 || c.Prepare() != nil || object.Whole && object.Size > c.space.limit {
		return f
	}
	f.entry, _ = openEntry(c.space, object.Key, object.Size) // shows in Stats.Bypassed
	return f
}

// Close stops all fetching. Loans and pins stay valid.
func (f *File) Close() error {
	f.cancel()
	if f.entry == nil {
		return nil
	}
	return f.entry.mapping.Release()
}

// Lend implements extent.Source.
func (f *File) Lend(ctx context.Context, loan *extent.Loan, off, n int64) error {
	err := f.lendCached(ctx, loan, off, n)
	if !errors.Is(err, errNoRoom) {
		return err
	}
	f.cache.bypassed.Add(1)
	if err := f.recentFailure(); err != nil {
		return err
	}
	unfilled := filler(loan.Buffer(n))
	if err = f.object.Fetch(ctx, &unfilled, off, n); err == nil && len(unfilled) > 0 {
		err = fmt.Errorf("fetched %d bytes of %d: %w", n-int64(len(unfilled)), n, io.ErrUnexpectedEOF)
	}
	if err != nil && ctx.Err() == nil {
		f.noteFailure(err)
	}
	return err
}

// filler is the part of a buffer that is yet to be written. Unlike a
// bytes.Buffer, it never moves.
type filler []byte

func (f *filler) Write(p []byte) (int, error) {
	if len(p) > len(*f) {
		return 0, errTooLong
	}
	*f = (*f)[copy(*f, p):]
	return len(p), nil
}

func (f *File) lendCached(ctx context.Context, loan *extent.Loan, off, n int64) error {
	if f.entry == nil {
		return errNoRoom
	}
	blocks := blocksOf(off, n)
	if err := f.entry.hold(blocks); err != nil {
		return err
	}
	f.resume(blocks)
	if err := f.require(ctx, blocks); err != nil {
		f.entry.release(blocks)
		return err
	}
	loan.Add(f.entry.mapping.Bytes()[off : off+n])
	loan.OnReturn(func() error {
		f.entry.release(blocks)
		return nil
	})
	return nil
}

// require waits until held blocks are present and sound.
func (f *File) require(ctx context.Context, blocks span) error {
	counter := &f.cache.hits
	defer func() { counter.Add(1) }()
	for {
		table, waits, err := f.demand(blocks)
		if err != nil || len(waits) > 0 {
			counter = &f.cache.misses
		}
		if err != nil {
			return err
		}
		for _, wait := range waits {
			if err := wait.flight.await(ctx, wait.end); err != nil {
				return err
			}
		}
		if len(waits) > 0 {
			continue
		}
		if sound, err := f.entry.audit(blocks, table); err != nil {
			return err
		} else if sound {
			f.entry.touchIfIdle(blocks)
			return nil
		}
	}
}

// Pin implements extent.Pinner.
func (f *File) Pin(ctx context.Context, pins *extent.Pins, off, n int64) (*os.File, int64, error) {
	file, err := f.pin(ctx, pins, off, n)
	if errors.Is(err, errNoRoom) {
		err = fmt.Errorf("%w: %w", extent.ErrNotShareable, err)
	}
	return file, off, err
}

func (f *File) pin(ctx context.Context, pins *extent.Pins, off, n int64) (*os.File, error) {
	if f.entry == nil || n > f.entry.space.capacity.Load() {
		return nil, errNoRoom
	}
	blocks := blocksOf(off, n)
	if err := f.entry.hold(blocks); err != nil {
		return nil, err
	}
	defer f.entry.release(blocks)
	f.WillNeed(off, n)
	for first := blocks.first; first < blocks.end; first += maxChunk {
		part := span{first, min(first+maxChunk, blocks.end)}
		f.resume(part)
		if err := f.require(ctx, part); err != nil {
			return nil, err
		}
	}
	file, err := pins.File(f, f.entry.mapping.Reopen)
	if err != nil {
		return nil, err
	}
	// Whole segments, so that the kernel merges neighbouring pins into one lock.
	segments := blocks.segments()
	return file, readLock(file, segments.first*segmentBytes, segments.len()*segmentBytes)
}
