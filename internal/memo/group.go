package memo

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Group runs one call at a time for each key. Unlike singleflight, it tells how
// long a call has run, and turns a panic into an error. The zero value is ready.
type Group[V any] struct {
	mu      sync.Mutex
	running map[string]*Call[V]
}

// Call is work that runs on a goroutine of its own, so that it goes on when a
// caller stops waiting.
type Call[V any] struct {
	Started time.Time

	// done is closed after value and err are set.
	done  chan struct{}
	value V
	err   error
}

// Join returns the running call for key, or else starts work as that call.
func (g *Group[V]) Join(key string, work func() (V, error)) *Call[V] {
	g.mu.Lock()
	defer g.mu.Unlock()
	if call, ok := g.running[key]; ok {
		return call
	}
	if g.running == nil {
		g.running = make(map[string]*Call[V])
	}
	call := &Call[V]{Started: time.Now(), done: make(chan struct{})}
	g.running[key] = call
	go func() {
		call.value, call.err = recoverAsError(work)
		g.mu.Lock()
		delete(g.running, key)
		g.mu.Unlock()
		close(call.done)
	}()
	return call
}

// recoverAsError keeps a parser's panic from ending the process. No request
// handler is above this goroutine to catch it.
func recoverAsError[V any](work func() (V, error)) (value V, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	return work()
}

// Done is closed when the call has ended.
func (c *Call[V]) Done() <-chan struct{} { return c.done }

// Wait returns the call's result, or the cause of ctx if that ends first.
func (c *Call[V]) Wait(ctx context.Context) (value V, err error) {
	select {
	case <-c.done:
		return c.value, c.err
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}
