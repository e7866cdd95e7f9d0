package web

import (
	"context"
	"errors"
	"sync"
	"time"

	"ndfs/remote"
)

// refusalMemory is how long an error that is not worth retrying is given again unasked.
const refusalMemory = time.Second

// Gate lets one caller at a time make a request whose answer they all need. The zero
// value is ready.
type Gate struct {
	once sync.Once
	// turn guards the rest.
	turn     chan struct{}
	failure  error
	failedAt time.Time
}

// Do runs work in the caller's turn. If the work of an earlier caller has failed
// meanwhile, it returns that error instead.
func (g *Gate) Do(ctx context.Context, work func() error) error {
	g.once.Do(func() { g.turn = make(chan struct{}, 1) })
	arrived := time.Now()
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if g.failedAt.After(arrived) || time.Since(g.failedAt) < refusalMemory && !errors.Is(g.failure, remote.ErrUnavailable) {
		return g.failure
	}
	err := work()
	if err != nil && ctx.Err() == nil {
		g.failure, g.failedAt = err, time.Now()
	}
	return err
}
