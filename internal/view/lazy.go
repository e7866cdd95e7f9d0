package view

import (
	"context"
	"sync/atomic"
)

// lazy is a value that the first reader loads. If that reader fails or gives up, the
// next one tries again.
type lazy[T any] struct {
	load    func(context.Context) (T, error)
	value   atomic.Pointer[T]
	loading chan struct{} // a mutex; a channel, so that the wait can be cancelled
}

func newLazy[T any](load func(context.Context) (T, error)) *lazy[T] {
	return &lazy[T]{load: load, loading: make(chan struct{}, 1)}
}

func (l *lazy[T]) loaded() bool { return l.value.Load() != nil }

func (l *lazy[T]) get(ctx context.Context) (value T, err error) {
	select {
	case l.loading <- struct{}{}:
		defer func() { <-l.loading }()
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
	if known := l.value.Load(); known != nil {
		return *known, nil
	}
	if value, err = l.load(ctx); err == nil {
		l.value.Store(&value)
	}
	return value, err
}
