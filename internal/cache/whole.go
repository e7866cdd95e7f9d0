package cache

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"ndfs/internal/extent"
	"ndfs/internal/memo"
)

// An Object.Whole is computed from other objects, and may be far larger than the
// buffers. So it takes none, and is written to its cache file as it comes.

const (
	// wholeAtOnce bounds those that are computed ahead of their readers.
	wholeAtOnce = 32
	// One that takes more than this share of the cache waits for its reader, since
	// computing it early could evict what others have yet to read.
	wholeShare = 4
	// wholeTries allows for joining a fetch that began before the damage was found.
	wholeTries = 3
	// wholeBatchBytes stays in the processor's cache from checksum to write.
	wholeBatchBytes = 16 * blockBytes
)

func (f *File) lendWhole(ctx context.Context, loan *extent.Loan, off, n int64) error {
	err := f.lendStoredWhole(ctx, loan, off, n)
	if !errors.Is(err, errNotKept) {
		return err
	}
	f.cache.bypass(n, err)
	unfilled := filler(loan.Buffer(n))
	if err := f.object.Fetch(ctx, &unfilled, off, n); err != nil {
		return err
	}
	return checkLength(n-int64(len(unfilled)), n)
}

func (f *File) lendStoredWhole(ctx context.Context, loan *extent.Loan, off, n int64) error {
	if _, err := f.requireEntry(); err != nil {
		return err
	}
	r := f.beginRead(blocksOf(off, n))
	if err := f.entry().hold(r.blocks); err != nil {
		return err
	}
	r.held, r.onDisk = true, r.blocks.set()
	if err := f.requireWhole(ctx, r.blocks); err != nil {
		return errors.Join(err, r.end())
	}
	loan.OnReturn(r.end)
	r.addTo(loan, off, n)
	return nil
}

// requireWhole returns once the cache file has blocks that the caller holds.
func (f *File) requireWhole(ctx context.Context, blocks span) error {
	counter := &f.cache.hits
	defer func() { counter.Add(1) }()
	for tries := 0; !f.entry().check(blocks, blocks.set()).covers(blocks); tries++ {
		if tries == wholeTries {
			return fmt.Errorf("%w: %s stays damaged", errNotKept, f.entry().file.Name())
		}
		counter = &f.cache.misses
		if _, err := f.startWhole().Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (f *File) prefetchWhole() {
	if f.entry() == nil || f.object.Size > f.entry().space.capacity.Load()/wholeShare || f.wholeAnnounced.Swap(true) {
		return
	}
	go func() {
		defer f.wholeAnnounced.Store(false)
		select {
		case f.cache.computing <- struct{}{}:
			<-f.startWhole().Done() // a reader will meet any error again
			<-f.cache.computing
		case <-f.ctx.Done():
		}
	}()
}

func (f *File) startWhole() *memo.Call[struct{}] {
	return f.whole.Join("", func() (struct{}, error) {
		c := f.cache
		c.mu.Lock()
		err := f.recentFailure()
		c.mu.Unlock()
		if err != nil {
			return struct{}{}, err
		}
		if err = f.storeWhole(); err != nil && !errors.Is(err, errNotKept) {
			c.mu.Lock()
			defer c.mu.Unlock()
			f.failure, f.failedAt = err, time.Now()
		}
		return struct{}{}, err
	})
}

// storeWhole publishes the checksums only after Fetch has vouched for the bytes.
func (f *File) storeWhole() error {
	e, all := f.entry(), span{0, f.layout.blocks()}
	if err := e.hold(all); err != nil {
		return err
	}
	defer e.release(all)
	if f.stored(all).covers(all) {
		return nil
	}
	if err := e.reserve(all); err != nil {
		return err
	}
	w := &wholeWriter{entry: e}
	batches := bufio.NewWriterSize(w, int(min(wholeBatchBytes, all.len()*blockBytes)))
	if err := f.fetchGuarded(batches, 0, f.object.Size); err != nil {
		return err
	}
	if err := errors.Join(batches.Flush(), checkLength(w.written, f.object.Size)); err != nil {
		return err
	}
	return e.write(w.sums.finish(), e.sumAt(0))
}

// wholeWriter writes an object to its cache file from the start.
type wholeWriter struct {
	entry   *entry
	written int64
	sums    summer
}

func (w *wholeWriter) Write(p []byte) (int, error) {
	if int64(len(p)) > int64(w.entry.layout)-w.written {
		return 0, errTooLong
	}
	if err := w.entry.write(p, w.written); err != nil {
		return 0, err
	}
	w.sums.add(p)
	w.written += int64(len(p))
	return len(p), nil
}

// filler is the part of a buffer that is yet to be written. Unlike a
// bytes.Buffer, it never moves.
type filler []byte

var _ io.Writer = (*filler)(nil)

func (f *filler) Write(p []byte) (int, error) {
	if len(p) > len(*f) {
		return 0, errTooLong
	}
	*f = (*f)[copy(*f, p):]
	return len(p), nil
}
