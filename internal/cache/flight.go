package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// failureMemory is how long reads fail at once after a fetch has. The kernel
// repeats a failed readahead immediately, which would double every timeout.
const failureMemory = 250 * time.Millisecond

// flight is a fetch under way, of blocks that it holds.
type flight struct {
	blocks span

	mu sync.Mutex
	// Blocks before arrived are present.
	arrived int64
	err     error
	// changed is closed and replaced whenever arrived or err is set.
	changed chan struct{}
}

func (fl *flight) update(arrived int64, err error) {
	fl.mu.Lock()
	defer fl.mu.Unlock()
	fl.arrived, fl.err = max(fl.arrived, arrived), err
	close(fl.changed)
	fl.changed = make(chan struct{})
}

func (fl *flight) state() (arrived int64, changed <-chan struct{}, err error) {
	fl.mu.Lock()
	defer fl.mu.Unlock()
	return fl.arrived, fl.changed, fl.err
}

// await returns once the blocks before end have arrived.
func (fl *flight) await(ctx context.Context, end int64) error {
	for {
		arrived, changed, err := fl.state()
		if arrived >= end {
			return nil
		} else if err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

type wait struct {
	flight *flight
	end    int64
}

// demand starts fetching whatever is missing of blocks, and says what to wait
// for. With nothing to wait for, table has the checksums of them all.
func (f *File) demand(blocks span) (table sums, waits []wait, err error) {
	table, waits, started, err := f.claim(blocks)
	for _, fl := range started {
		go f.fly(fl)
	}
	return table, waits, err
}

// claim makes a flight for each run of absent blocks that has none. The caller
// must fly those, even after an error.
func (f *File) claim(blocks span) (table sums, waits []wait, started []*flight, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// Flights leave the set only after publishing, and under the same lock, so
	// no block can be seen as both absent and unclaimed while it arrives.
	if table, err = f.entry.readSums(blocks); err != nil {
		return nil, nil, nil, err
	}
	absent := func(block int64) bool { return table.at(block-blocks.first) == 0 }
	for block := blocks.first; block < blocks.end; {
		if !absent(block) {
			block++
			continue
		}
		fl, next := f.flightAt(block)
		if fl == nil {
			run := span{block, block + 1}
			for run.end < min(blocks.end, next, block+maxChunk) && absent(run.end) {
				run.end++
			}
			if fl, err = f.newFlight(run); err != nil {
				return nil, nil, started, err
			}
			started = append(started, fl)
		}
		block = min(fl.blocks.end, blocks.end)
		waits = append(waits, wait{fl, block})
	}
	return table, waits, started, nil
}

// flightAt returns the flight that will bring block, or else where the next begins.
func (f *File) flightAt(block int64) (covering *flight, next int64) {
	next = f.entry.blocks()
	for fl := range f.flights {
		if fl.blocks.first > block {
			next = min(next, fl.blocks.first)
		} else if block < fl.blocks.end {
			return fl, 0
		}
	}
	return nil, next
}

func (f *File) newFlight(blocks span) (*flight, error) {
	if time.Since(f.failedAt) < failureMemory {
		return nil, f.failure
	}
	if f.object.Whole {
		blocks = span{0, f.entry.blocks()}
	}
	if err := f.entry.hold(blocks); err != nil {
		return nil, err
	}
	fl := &flight{blocks: blocks, arrived: blocks.first, changed: make(chan struct{})}
	f.flights[fl] = struct{}{}
	return fl, nil
}

func (f *File) fly(fl *flight) {
	err := f.fetch(fl)
	if err != nil && !errors.Is(err, errNoRoom) {
		f.noteFailure(err)
	}
	f.mu.Lock()
	delete(f.flights, fl)
	f.mu.Unlock()
	f.entry.release(fl.blocks)
	if err != nil {
		fl.update(0, err)
	}
}

func (f *File) fetch(fl *flight) (err error) {
	defer func() {
		// Fetch may decode untrusted bytes, and no handler is above this goroutine.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error while fetching: %v", cause)
		}
	}()
	if err := f.entry.reserve(fl.blocks); err != nil {
		return err
	}
	w := newBlockWriter(f.entry, fl, f.object.Whole)
	defer w.recycle()
	off, n := f.entry.bytesOf(fl.blocks)
	if err := f.object.Fetch(f.ctx, w, off, n); err != nil {
		return err
	}
	if w.received != n {
		return fmt.Errorf("fetched %d bytes of %d: %w", w.received, n, io.ErrUnexpectedEOF)
	}
	return w.finish()
}

func (f *File) noteFailure(err error) {
	f.cache.prefetch.drop(f)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failure, f.failedAt = err, time.Now()
}

func (f *File) recentFailure() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.failedAt) < failureMemory {
		return f.failure
	}
	return nil
}
