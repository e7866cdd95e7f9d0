package objects

import (
	"context"
	"errors"
	"sync"
	"time"

	"ndfs/remote"
	"ndfs/remote/retry"
)

// A short timeout shortens these, since a call may spend them before it waits for bytes.
const (
	// outageAfter is how long a store must fail for that to count as an outage.
	outageAfter = time.Second
	// A store that has been silent for this long is taken to be down.
	maxSilence = 2 * time.Second
	// During an outage, a request gets this long to show that the store is back.
	outageWait = 250 * time.Millisecond
)

// Stats describes the traffic with a remote store.
type Stats struct {
	Requests     int64 `json:"requests"`
	Retries      int64 `json:"retries"`
	Failures     int64 `json:"failures"`
	FetchedBytes int64 `json:"fetched_bytes"`
	// UnavailableSince is set during an outage, while the last known versions
	// are served.
	UnavailableSince time.Time `json:"unavailable_since,omitzero"`
	// Commit is the one that a repository is pinned to.
	Commit string `json:"commit,omitempty"`
}

// StoreStats returns the current figures.
func (s *Store) StoreStats() Stats {
	h := &s.health
	h.mu.Lock()
	defer h.mu.Unlock()
	stats := h.stats
	stats.Commit = s.commit()
	if h.down() {
		stats.UnavailableSince = h.failingSince
	}
	return stats
}

// health tracks whether a store answers, from the outcome of each request.
type health struct {
	timeout time.Duration

	mu           sync.Mutex
	stats        Stats
	lastAnswer   time.Time
	failingSince time.Time
}

func (h *health) observe(event retry.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stats.Requests++
	h.stats.FetchedBytes += event.Bytes
	if event.Retry {
		h.stats.Retries++
	}
	if errors.Is(event.Err, context.Canceled) || errors.Is(event.Err, context.DeadlineExceeded) && !errors.Is(event.Err, remote.ErrUnavailable) {
		return // the caller left, which shows nothing about the store
	}
	if !errors.Is(event.Err, remote.ErrUnavailable) {
		h.lastAnswer, h.failingSince = time.Now(), time.Time{}
		return
	}
	if h.stats.Failures++; h.failingSince.IsZero() {
		h.failingSince = time.Now()
	}
}

func (h *health) down() bool {
	return !h.failingSince.IsZero() && time.Since(h.failingSince) >= min(outageAfter, h.timeout/2)
}

// waitLeft returns how much longer to wait for a request that was made at asked,
// when an older answer can be used instead.
func (h *health) waitLeft(asked time.Time) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.down() {
		return min(outageWait, h.timeout/16) - time.Since(asked)
	}
	if h.lastAnswer.After(asked) {
		asked = h.lastAnswer
	}
	left := min(maxSilence, h.timeout/2) - time.Since(asked)
	if left <= 0 {
		h.failingSince = asked
	}
	return left
}
