package accel

import (
	"sync"
	"time"

	"ndfs/accel/internal/helper"
)

// onDemand runs the helper while it has work, and for a short time after. On each
// GPU that it has used, a helper has a context and pinned buffers, which no budget
// counts. The copies do not need it, since their descriptors keep them.
type onDemand struct {
	options Options
	// stopping counts the idle helpers that have yet to exit.
	stopping sync.WaitGroup

	// mu guards the fields below. It is taken before the mutex of helper.Process.
	mu       sync.Mutex
	process  *helper.Process
	users    int
	lastUsed time.Time
	closed   bool
}

// acquire returns the helper, and starts one if the last has ended. Unless it fails,
// the caller must call release.
func (o *onDemand) acquire() (*helper.Process, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return nil, errClosed
	}
	if o.process == nil || o.process.Err() != nil {
		started, err := helper.Start(o.options.HelperArgs, o.options.Timeout)
		if err != nil {
			return nil, err
		}
		o.process = started
	}
	o.users++
	return o.process, nil
}

func (o *onDemand) release() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.users--
	o.lastUsed = time.Now()
	time.AfterFunc(o.options.IdleTimeout, o.stopIfIdle)
}

func (o *onDemand) stopIfIdle() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.users == 0 && time.Since(o.lastUsed) >= o.options.IdleTimeout {
		o.stop()
	}
}

// stop does not wait for the helper to exit. The caller holds o.mu.
func (o *onDemand) stop() {
	if o.process != nil {
		o.stopping.Go(o.process.Stop)
		o.process = nil
	}
}

// close ends the helper, whether or not it has work, and waits for that.
func (o *onDemand) close() {
	o.mu.Lock()
	o.closed = true
	o.stop()
	o.mu.Unlock()
	o.stopping.Wait()
}
