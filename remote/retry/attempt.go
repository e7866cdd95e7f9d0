package retry

import (
	"context"
	"sync"
	"time"
)

// attempt is one try at a request, whose context ends if it is silent for too long.
type attempt struct {
	ctx       context.Context
	cancel    context.CancelCauseFunc
	bytes     int64
	delegated bool // its steps report themselves

	mu    sync.Mutex // a transport's goroutines report progress too
	timer *time.Timer
	limit time.Duration
	since time.Time // when the silence began; zero while nobody waits
}

func (c *call) begin(ctx context.Context) *attempt {
	a := &attempt{limit: c.silenceLimit(), since: time.Now()}
	a.ctx, a.cancel = context.WithCancelCause(context.WithValue(ctx, scopeKey{}, scope{c.opts, c.op, a}))
	a.timer = time.AfterFunc(a.limit, func() { a.cancel(errStalled) })
	return a
}

// watch starts timing a silence.
func (a *attempt) watch() { a.watchFor(a.limit) }

func (a *attempt) watchFor(limit time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.limit, a.since = limit, time.Now()
	a.timer.Reset(limit)
}

// rest stops timing a silence, and returns its length.
func (a *attempt) rest() time.Duration {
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

// progress starts the silence afresh, if one is being timed.
func (a *attempt) progress() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.since.IsZero() {
		a.since = time.Now()
		a.timer.Reset(a.limit)
	}
}

// delegate leaves timing and reporting to a step.
func (a *attempt) delegate() {
	a.rest()
	a.delegated = true
}
