package objects

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"ndfs/remote"
)

// Package retry gives each request a timeout, but one call of a program may make many
// requests in turn. It waits in line, asks for a file's version, reads, and starts again
// if the file was replaced. If it fails, the kernel may repeat all that. So the requests
// for one path share a clock, which only progress resets, and they fail together.

// failureMemory is how long a path's requests fail at once after it has timed out. That
// ends a call which would otherwise go on to another request.
const failureMemory = 250 * time.Millisecond

// maxTimeout stands for none, and keeps sums of times from overflowing.
const maxTimeout = 365 * 24 * time.Hour

type requestKind int

const (
	asking  requestKind = iota + 1 // a stat or a listing
	reading                        // a file's bytes
)

// silence is how long some requests have gone without progress.
type silence struct {
	since time.Time
	// requests are under way, and reads are some of them.
	requests, reads int
	// It lasts this long without a request, for one that is expected to follow.
	until time.Time
}

func (s *silence) lasts(now time.Time) bool { return s.requests > 0 || now.Before(s.until) }

// resume begins a silence at since, unless one lasts.
func (s *silence) resume(since, now time.Time) {
	if !s.lasts(now) {
		s.since = since
	}
}

func (s *silence) count(kind requestKind, n int) {
	if s.requests += n; kind == reading {
		s.reads += n
	}
}

// progress takes no answer for a sign that reads work. In HDFS other servers give those.
func (s *silence) progress(kind requestKind, now time.Time) {
	if kind == reading || s.reads == 0 && !now.Before(s.until) {
		s.since = now
	}
}

// waits holds the silence of a store, and that of each path which is waited for.
type waits struct {
	timeout time.Duration
	url     func(path string) string

	// mu guards the rest, and every wait.
	mu    sync.Mutex
	store silence
	paths map[string]*pathWaits
}

type pathWaits struct {
	silence
	waits map[*wait]struct{}
	// err is set if the path has timed out.
	err error
}

func newWaits(timeout time.Duration, url func(string) string) *waits {
	if timeout <= 0 || timeout > maxTimeout {
		timeout = maxTimeout
	}
	return &waits{timeout: timeout, url: url, paths: make(map[string]*pathWaits)}
}

// limit is the longest silence. A request that has been under way for all of it gives up
// sooner by itself, with a better reason.
func (ws *waits) limit() time.Duration { return ws.timeout * 5 / 4 }

// wait is a place in a line, and then perhaps a request.
type wait struct {
	all   *waits
	path  *pathWaits
	name  string
	began time.Time
	// kind is 0 until start.
	kind   requestKind
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

// begin returns a context that ends when the path times out. The caller calls end.
func (ws *waits) begin(ctx context.Context, name string) (context.Context, *wait) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := &wait{all: ws, path: ws.paths[name], name: name, began: time.Now()}
	if w.path == nil || w.path.err != nil && !w.began.Before(w.path.until) {
		w.path = &pathWaits{waits: make(map[*wait]struct{})}
		ws.paths[name] = w.path
	}
	w.path.waits[w] = struct{}{}
	if ctx, w.cancel = context.WithCancelCause(ctx); w.path.err != nil {
		w.cancel(w.path.err)
	}
	w.timer = time.AfterFunc(ws.limit()-w.silent(w.began), w.check)
	return ctx, w
}

// silent returns how long the wait has gone without progress. A line makes none for as
// long as the whole store is silent.
func (w *wait) silent(now time.Time) time.Duration {
	switch store := &w.all.store; {
	case w.path.lasts(now):
		return now.Sub(w.path.since)
	case store.lasts(now):
		return min(now.Sub(store.since), now.Sub(w.began))
	}
	return 0
}

func (w *wait) check() {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	if _, waiting := w.path.waits[w]; !waiting {
		return
	}
	now := time.Now()
	if left := w.all.limit() - w.silent(now); left > 0 {
		w.timer.Reset(left)
		return
	}
	w.path.fail(fmt.Errorf("%s: gave up after %v: %w: no progress", w.all.url(w.name), w.all.limit(), remote.ErrUnavailable), now)
}

func (p *pathWaits) fail(err error, now time.Time) {
	if p.err == nil {
		p.err, p.until = err, now.Add(failureMemory)
		for w := range p.waits {
			w.cancel(err)
		}
	}
}

// start notes that the wait has become a request.
func (w *wait) start(kind requestKind) {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	now := time.Now()
	w.kind = kind
	// On a busy host, the silence that ended the request before may have lapsed since this turn came.
	if store := &w.all.store; w.began.Before(store.until) && !store.lasts(now) {
		store.until = now.Add(time.Nanosecond)
	}
	w.path.resume(now.Add(-w.silent(now)), now)
	w.all.store.resume(now, now)
	w.path.count(kind, 1)
	w.all.store.count(kind, 1)
}

func (w *wait) progress() {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	w.noteProgress(time.Now())
}

func (w *wait) noteProgress(now time.Time) {
	w.path.progress(w.kind, now)
	w.all.store.progress(w.kind, now)
}

// end takes the wait's outcome, and returns it with the reason for a cancellation.
func (w *wait) end(ctx context.Context, err error) error {
	ws, p := w.all, w.path
	ws.mu.Lock()
	defer ws.mu.Unlock()
	now := time.Now()
	silent := w.silent(now)
	switch unavailable := errors.Is(err, remote.ErrUnavailable); {
	case err != nil && ctx.Err() != nil:
		err = context.Cause(ctx)
	case unavailable && silent >= ws.timeout:
		p.fail(err, now)
	case unavailable || errors.Is(err, remote.ErrChanged) || w.kind == 0:
		// The caller has got nothing yet. If that took long, its next request inherits the time.
		if gap := ws.timeout / 8; p.err == nil && min(silent, now.Sub(w.began)) > gap {
			p.resume(now.Add(-silent), now)
			p.until = now.Add(gap)
		}
	default:
		w.noteProgress(now)
	}
	if w.kind != 0 {
		p.count(w.kind, -1)
		ws.store.count(w.kind, -1)
		if p.until.After(ws.store.until) {
			ws.store.until = p.until // the line behind it has waited as long
		}
	}
	w.timer.Stop()
	w.cancel(nil)
	delete(p.waits, w)
	ws.forget(w.name, now)
	return err
}

// forget drops a path once nothing waits for it and its silence is over.
func (ws *waits) forget(name string, now time.Time) {
	switch p := ws.paths[name]; {
	case p == nil || len(p.waits) > 0:
	case !p.lasts(now):
		delete(ws.paths, name)
	default:
		time.AfterFunc(p.until.Sub(now), func() {
			ws.mu.Lock()
			defer ws.mu.Unlock()
			ws.forget(name, time.Now())
		})
	}
}
