package accel

import (
	"cmp"
	"context"
	"os"
	"sync"
	"time"

	"ndfs/accel/internal/helper"
)

// Lease keeps a copy on its device, and charged to the budget. Release it once
// the process that was given the file has unmapped the memory, or has died.
type Lease struct {
	stager  *Stager
	entry   *entry
	release sync.Once
}

// File returns the exported allocation. It belongs to the Stager, and is valid until Release.
func (l *Lease) File() *os.File { return l.entry.file }

// Bytes returns the size of the allocation, all of which an importer must map.
func (l *Lease) Bytes() int64 { return l.entry.Bytes }

// Hold protects the copy from eviction until Unstage, even when it has no lease.
func (l *Lease) Hold() {
	l.stager.mu.Lock()
	defer l.stager.mu.Unlock()
	l.entry.Held, l.entry.unstaged = !l.stager.closed, l.stager.closed
}

// Verify imports the copy as a client would, reads it back, and compares it with
// feed. A copy that differs gets no new leases, and is freed with its last one.
func (l *Lease) Verify(ctx context.Context, feed Feed) error {
	process, err := l.stager.helper.acquire()
	if err != nil {
		return err
	}
	defer l.stager.helper.release()
	reply, _, err := process.Call(helper.Request{Op: helper.Import, Device: l.entry.Device, Size: l.Bytes()}, l.File())
	if err != nil {
		return err
	}
	t := &transfer{process: process, number: reply.Transfer}
	err = t.run(ctx, helper.Compare, feed)
	if t.differs.Load() {
		l.stager.mu.Lock()
		l.entry.Held, l.entry.damaged = false, true
		l.stager.mu.Unlock()
	}
	_, dropErr := t.end(helper.Drop)
	return cmp.Or(err, dropErr)
}

// Release ends the lease. Calling it again does nothing.
func (l *Lease) Release() {
	l.release.Do(func() {
		l.stager.mu.Lock()
		defer l.stager.mu.Unlock()
		e := l.entry
		e.Leases--
		e.lastUsed = time.Now()
		if e.Leases == 0 && (e.unstaged || e.damaged) {
			l.stager.remove(e)
		}
	})
}
