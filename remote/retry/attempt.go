package retry

import (
	"context"
	"sync"
	"time"
)

// attempt is one try at a request. Its context is cancelled with errStalled if the
// store makes no progress for too long.
type attempt struct {
	ctx       context.Context
	cancel    context.CancelCauseFunc
	bytes     int64
	delegated bool // it consists of Steps, which send their own events

	mu    sync.Mutex // guards the rest; an HTTP transport's goroutines call progress
	timer *time.Timer
	limit time.Duration
	since time.Time // when the timer was last started; zero while it is stopped
}

func (c *call) begin(ctx context.Context) *attempt {
	a := &attempt{limit: c.stallLimit(), since: time.Now()}
	a.ctx, a.cancel = context.WithCancelCause(context.WithValue(ctx, scopeKey{}, scope{c.opts, c.op, a}))
	a.timer = time.AfterFunc(a.limit, func() { a.cancel(errStalled) })
	return a
}

// startTimer starts the stall timer, with the same limit as before.
func (a *attempt) startTimer() { a.startTimerFor(a.limit) }

func (a *attempt) startTimerFor(limit time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.limit, a.since = limit, time.Now()
	a.timer.Reset(limit)
}

// stopTimer stops the stall timer, and returns how long it had been running.
func (a *attempt) stopTimer() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.since.IsZero() {
		return 0
	}
	a.timer.Stop()
	silence := time.Since(a.since)
	a.since = time.Time{}
	return silence
}

// progress restarts the stall timer, if it is running.
func (a *attempt) progress() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.since.IsZero() {
		a.since = time.Now()
		a.timer.Reset(a.limit)
	}
}

// delegate stops the stall timer and suppresses the attempt's event, because a
// Step within the attempt has its own.
func (a *attempt) delegate() {
	a.stopTimer()
	a.delegated = true
}
