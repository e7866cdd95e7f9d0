package catalog

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// flights runs one piece of work at a time for each key. Unlike singleflight it
// tells how long the work has run, and turns its panic into an error.
type flights[V any] struct {
	mu      sync.Mutex
	running map[string]*flight[V]
}

type flight[V any] struct {
	started time.Time
	done    chan struct{}
	value   V
	err     error
}

// join starts work, unless some is running for key.
func (g *flights[V]) join(key string, work func() (V, error)) *flight[V] {
	g.mu.Lock()
	defer g.mu.Unlock()
	if f, ok := g.running[key]; ok {
		return f
	}
	if g.running == nil {
		g.running = make(map[string]*flight[V])
	}
	f := &flight[V]{started: time.Now(), done: make(chan struct{})}
	g.running[key] = f
	go func() {
		f.value, f.err = survive(work)
		g.mu.Lock()
		delete(g.running, key)
		g.mu.Unlock()
		close(f.done)
	}()
	return f
}

// survive guards work on untrusted bytes that has no request handler above it.
func survive[V any](work func() (V, error)) (value V, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	return work()
}

func (f *flight[V]) wait(ctx context.Context) (value V, err error) {
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}
