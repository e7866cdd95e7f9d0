package accel

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"ndfs/accel/internal/helper"
)

var errClosed = errors.New("staging has been shut down")

// Options configures a Stager.
type Options struct {
	// HelperArgs are the arguments that make this program call RunHelper.
	HelperArgs []string
	// Budget limits the bytes on each device. Zero means half of its memory.
	Budget int64
	// Timeout limits each request to the child process. Zero means one minute.
	Timeout time.Duration
	// IdleTimeout is how long the child process stays without work. Zero means five seconds.
	IdleTimeout time.Duration
}

// ID identifies a copy.
type ID struct {
	// Name is what a user knows the copy by.
	Name string
	// Content must change whenever the bytes under one name change.
	Content string
	Device  UUID
}

// Copy describes one copy at one moment.
type Copy struct {
	ID
	// Bytes is the size of the allocation, which is rounded up.
	Bytes  int64
	Leases int
	// Ready is false during the upload, and Held is true from Hold until Unstage.
	Ready, Held bool
}

// entry is a copy and its state. Stager.mu guards it, but err and file may be read
// without the lock once uploadDone is closed.
type entry struct {
	Copy
	uploadDone chan struct{} // closed when the upload has ended
	err        error         // why the upload failed; nil if its caller cancelled it
	file       *os.File
	unstaged   bool // remove it when its last lease is released
	damaged    bool // the same, and give it no new leases
	lastUsed   time.Time
}

// Stager owns the copies on all devices. It is safe for concurrent use.
type Stager struct {
	options Options
	helper  onDemand

	// mu guards the fields below and every entry. It is never held during a request
	// to the helper.
	mu      sync.Mutex
	entries []*entry // in order of creation
	closed  bool
}

// NewStager returns a Stager. It starts no process until one is needed.
func NewStager(options Options) *Stager {
	options.Timeout = cmp.Or(options.Timeout, time.Minute)
	options.IdleTimeout = cmp.Or(options.IdleTimeout, 5*time.Second)
	return &Stager{options: options, helper: onDemand{options: options}}
}

// Stage returns a lease on a copy of size bytes. Unless that copy exists, it is
// filled from feed. Simultaneous calls share one upload. To make room, Stage
// evicts copies that are neither leased nor held, the least recently used first.
func (s *Stager) Stage(ctx context.Context, id ID, size int64, feed Feed) (*Lease, error) {
	for {
		if lease, err := s.Attach(ctx, id); lease != nil || err != nil {
			return lease, err
		}
		if lease, err := s.create(ctx, id, size, feed); lease != nil || err != nil {
			return lease, err
		}
	}
}

// create uploads a copy. If another call has started that, it returns nil and no error.
func (s *Stager) create(ctx context.Context, id ID, size int64, feed Feed) (*Lease, error) {
	process, err := s.helper.acquire()
	if err != nil {
		return nil, err
	}
	defer s.helper.release()
	device, _, err := process.Call(helper.Request{Op: helper.Describe, Device: id.Device})
	if err != nil {
		return nil, err
	}
	rounded := (max(size, 1) + device.Granularity - 1) / device.Granularity * device.Granularity
	e, err := s.reserve(id, rounded, cmp.Or(s.options.Budget, device.Memory/2))
	if e == nil {
		return nil, err
	}
	file, err := s.upload(ctx, process, e, feed)
	return s.finishUpload(e, file, err, ctx.Err() != nil)
}

// Attach returns a lease on an existing copy, and waits if it is still being
// uploaded. If there is no such copy, it returns nil and no error.
func (s *Stager) Attach(ctx context.Context, id ID) (*Lease, error) {
	for {
		s.mu.Lock()
		e := s.find(id)
		if e != nil {
			e.Leases++
		}
		s.mu.Unlock()
		if e == nil {
			return nil, nil
		}
		lease := &Lease{stager: s, entry: e}
		select {
		case <-ctx.Done():
			lease.Release()
			return nil, context.Cause(ctx)
		case <-e.uploadDone:
		}
		if e.err != nil {
			return nil, e.err
		}
		if e.file != nil {
			return lease, nil
		}
		// The uploader was cancelled, which is not this caller's error. Look again.
	}
}

// find returns the usable entry with an ID, or nil. The caller holds s.mu.
func (s *Stager) find(id ID) *entry {
	for _, e := range s.entries {
		if e.ID == id && !e.damaged {
			return e
		}
	}
	return nil
}

// finishUpload records the result of an upload, and wakes the callers of Attach.
// If the uploader abandoned it, they do not get its error.
func (s *Stager) finishUpload(e *entry, file *os.File, err error, abandoned bool) (*Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer close(e.uploadDone)
	if e.file = file; err == nil && s.closed {
		err = errClosed
	}
	if err != nil {
		if !abandoned {
			e.err = err
		}
		s.remove(e)
		return nil, err
	}
	e.Ready = true
	return &Lease{stager: s, entry: e}, nil
}

// remove drops an entry and closes its descriptor. The caller holds s.mu.
func (s *Stager) remove(e *entry) {
	s.entries = slices.DeleteFunc(s.entries, func(other *entry) bool { return other == e })
	if e.file != nil {
		_ = e.file.Close()
	}
}

// Unstage frees the copies that match, each when its last lease is released. It
// returns their state from before the call. match runs under the Stager's lock, so
// it must not call the Stager or a Lease.
func (s *Stager) Unstage(match func(Copy) bool) (matched []Copy) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range slices.Clone(s.entries) {
		if match(e.Copy) {
			matched = append(matched, e.Copy)
			e.Held, e.unstaged = false, true
			if e.Leases == 0 {
				s.remove(e)
			}
		}
	}
	return matched
}

// Copies lists the copies, oldest first.
func (s *Stager) Copies() []Copy {
	s.mu.Lock()
	defer s.mu.Unlock()
	copies := make([]Copy, len(s.entries))
	for i, e := range s.entries {
		copies[i] = e.Copy
	}
	return copies
}

// Close unstages everything and ends the helper. Memory that other processes
// have imported stays valid.
func (s *Stager) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.Unstage(func(Copy) bool { return true })
	s.helper.close()
}
