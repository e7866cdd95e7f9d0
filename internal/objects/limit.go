package objects

import (
	"context"
	"fmt"
	"time"

	"ndfs/remote"
)

// MaxRequests bounds the requests of all kinds that are under way to one store.
// The cache's fetches ahead take only a part, which leaves room for the others.
const MaxRequests = 64

// acquire waits for a turn to make a request. The caller then calls release.
func (s *Store) acquire(ctx context.Context, name string) error {
	return s.AwaitTurn(ctx, s.requests, name)
}

// AwaitTurn puts a token in turns, whose other holders may be waiting for the store.
//
// A wait behind requests that are failing counts as time without progress. So a
// caller gets its error within twice the timeout, however long the line is.
func (s *Store) AwaitTurn(ctx context.Context, turns chan struct{}, name string) error {
	select {
	case turns <- struct{}{}:
		return nil
	default:
	}
	patience := max(s.opts.Timeout*7/8, time.Millisecond)
	for began := time.Now(); ; {
		since := time.Now()
		select {
		case turns <- struct{}{}:
			if time.Since(began) < patience/2 || !s.health.failedSince(time.Now().Add(-patience/2)) {
				return nil
			}
			// The holder before has given up, and this one would take as long again.
			<-turns
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(patience):
			if !s.health.failedSince(since) {
				continue
			}
		}
		return fmt.Errorf("%s: %w: no request has had an answer for %v", s.URL(name), remote.ErrUnavailable, patience/2)
	}
}

func (s *Store) release() { <-s.requests }
