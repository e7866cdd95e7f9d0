package spool

import (
	"context"
	"slices"
	"sync"

	"ndfs/internal/linkpath"
)

// pathLocks are locks on paths, where a folder's lock covers all that lies in it. They
// are granted in the order of the calls, and all of a call's at once, so none can deadlock
// or starve.
type pathLocks struct {
	mu sync.Mutex
	// claims has those that are held and those that wait.
	claims []*claim
}

type claim struct {
	paths []string
	ended chan struct{}
}

func (l *pathLocks) lock(ctx context.Context, paths ...string) (unlock func(), err error) {
	mine := &claim{paths, make(chan struct{})}
	l.mu.Lock()
	var earlier []*claim
	for _, other := range l.claims {
		if other.overlaps(mine) {
			earlier = append(earlier, other)
		}
	}
	l.claims = append(l.claims, mine)
	l.mu.Unlock()

	unlock = func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.claims = slices.DeleteFunc(l.claims, func(c *claim) bool { return c == mine })
		close(mine.ended)
	}
	for _, other := range earlier {
		select {
		case <-other.ended:
		case <-ctx.Done():
			unlock()
			return nil, context.Cause(ctx)
		}
	}
	return unlock, nil
}

func (c *claim) overlaps(other *claim) bool {
	for _, a := range c.paths {
		for _, b := range other.paths {
			if linkpath.Within(a, b) || linkpath.Within(b, a) {
				return true
			}
		}
	}
	return false
}
