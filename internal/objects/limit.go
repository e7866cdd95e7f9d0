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
//
// A wait behind requests that are failing counts as time without progress. So a
// caller gets its error within twice the timeout, however long the line is.
func (s *Store) acquire(ctx context.Context, name string) error {
	select {
	case s.requests <- struct{}{}:
		return nil
	default:
	}
	patience := s.opts.Timeout * 7 / 8
	for {
		since := time.Now()
		select {
		case s.requests <- struct{}{}:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(patience):
			if s.health.failedSince(since) {
				return fmt.Errorf("%s: %w: no request has had an answer for %v", s.URL(name), remote.ErrUnavailable, patience)
			}
		}
	}
}

func (s *Store) release() { <-s.requests }
