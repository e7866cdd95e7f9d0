package objects

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"ndfs/internal/cache"
	"ndfs/internal/testkit"
	"ndfs/remote"
	"ndfs/remote/retry"
)

const testTimeout = 8 * time.Second

// slowStore answers stats at once. It never sends the bytes of a file under /lost, and
// takes a tenth of the timeout for each byte of any other. A listing takes three timeouts.
type slowStore struct {
	oneFile
	recovered atomic.Bool
}

func (*slowStore) Stat(_ context.Context, path string) (remote.Info, error) {
	return remote.Info{Path: path}, nil
}

func (*slowStore) List(ctx context.Context, _ string) (_ []remote.Info, err error) {
	for page := 0; page < 30 && err == nil; page++ {
		err = retry.Step(ctx, func(ctx context.Context) error {
			time.Sleep(testTimeout / 10)
			return ctx.Err()
		})
	}
	return nil, err
}

func (s *slowStore) Read(ctx context.Context, file remote.Info, _, _ int64) (io.ReadCloser, error) {
	if strings.HasPrefix(file.Path, "/lost") && !s.recovered.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return io.NopCloser(trickle{ctx}), nil
}

type trickle struct{ context.Context }

func (t trickle) Read([]byte) (int, error) {
	time.Sleep(testTimeout / 10)
	return 1, t.Err()
}

// withSlowStore also checks that nothing is remembered for long.
func withSlowStore(t *testing.T, test func(t *testing.T, s *Store, store *slowStore)) {
	synctest.Test(t, func(t *testing.T) {
		store := new(slowStore)
		s := New(store, cache.New(t.TempDir(), 1<<20), Options{Timeout: testTimeout})
		defer s.Close()
		test(t, s, store)
		time.Sleep(testTimeout)
		s.waits.mu.Lock()
		defer s.waits.mu.Unlock()
		if len(s.waits.paths) > 0 || len(s.requests) > 0 || s.waits.store.lasts(time.Now()) {
			t.Errorf("%d paths and %d turns are left", len(s.waits.paths), len(s.requests))
		}
	})
}

func (s *Store) fetch(ctx context.Context, name string, n int64) error {
	return s.fetcher(remote.Info{Path: name, Size: n})(ctx, io.Discard, 0, n)
}

func failsInTime(t *testing.T, call func() error) {
	var err error
	if took := testkit.Timed(func() { err = call() }); !errors.Is(err, remote.ErrUnavailable) || took < testTimeout || took > testTimeout*5/4 {
		t.Errorf("%v after %v", err, took)
	}
}

func TestALongLineFailsInTime(t *testing.T) {
	for _, interval := range []time.Duration{0, time.Millisecond, testTimeout / 100} {
		withSlowStore(t, func(t *testing.T, s *Store, _ *slowStore) {
			var all sync.WaitGroup
			for i := range 8 * MaxRequests {
				all.Go(func() { failsInTime(t, func() error { return s.fetch(t.Context(), fmt.Sprint("/lost", i), 1) }) })
				// These are answered whenever they get a turn, which must not prolong the others' wait.
				all.Go(func() { _, _ = s.Stat(t.Context(), fmt.Sprint("/", i)) })
				time.Sleep(interval)
			}
			all.Wait()
		})
	}
}

func TestAWaitCountsEvenIfItsTurnIsTakenLate(t *testing.T) {
	withSlowStore(t, func(t *testing.T, s *Store, _ *slowStore) {
		ctx, w := s.waits.begin(t.Context(), "/lost-later")
		failsInTime(t, func() error { return s.fetch(t.Context(), "/lost", 1) })
		time.Sleep(2 * failureMemory) // as on a busy host
		w.start(reading)
		<-ctx.Done()
		if err := w.end(ctx, ctx.Err()); !errors.Is(err, remote.ErrUnavailable) || time.Since(w.began) > testTimeout*5/4 {
			t.Errorf("%v after %v", err, time.Since(w.began))
		}
	})
}

func TestAWaitForAParseCountsWhileTheStoreIsSilent(t *testing.T) {
	withSlowStore(t, func(t *testing.T, s *Store, _ *slowStore) {
		var all sync.WaitGroup
		turns := make(chan struct{}, 1)
		for i := range 5 {
			name := fmt.Sprint("/lost", i)
			all.Go(func() {
				failsInTime(t, func() error {
					if err := s.AwaitTurn(t.Context(), turns, name); err != nil {
						return err
					}
					defer func() { <-turns }()
					return s.fetch(t.Context(), name, 1)
				})
			})
			time.Sleep(testTimeout / 10)
		}
		all.Wait()
	})
}

func TestSlowProgressNeverTimesOut(t *testing.T) {
	withSlowStore(t, func(t *testing.T, s *Store, _ *slowStore) {
		var all sync.WaitGroup
		run := func(call func() error) {
			all.Go(func() {
				if err := call(); err != nil {
					t.Error(err)
				}
			})
		}
		for i := range 3 * MaxRequests {
			run(func() error {
				_, err := s.List(t.Context(), fmt.Sprint("/", i))
				return err
			})
		}
		all.Wait()
		all.Go(func() { failsInTime(t, func() error { return s.fetch(t.Context(), "/lost", 1) }) })
		synctest.Wait()
		for i := range 3 * MaxRequests {
			run(func() error { return s.fetch(t.Context(), fmt.Sprint("/", i), 30) })
		}
		all.Wait()
		// These hold their turn for the processor's sake, and ask nothing of the store.
		turns := make(chan struct{}, 1)
		for i := range 50 {
			run(func() error {
				err := s.AwaitTurn(t.Context(), turns, fmt.Sprint("/", i))
				if err == nil {
					time.Sleep(testTimeout / 10)
					<-turns
				}
				return err
			})
		}
		all.Wait()
	})
}

func TestALaterCallHasAWholeTimeout(t *testing.T) {
	withSlowStore(t, func(t *testing.T, s *Store, store *slowStore) {
		for range 3 {
			failsInTime(t, func() error { return s.fetch(t.Context(), "/lost", 1) })
			time.Sleep(failureMemory)
		}
		time.AfterFunc(testTimeout/2, func() { store.recovered.Store(true) })
		testkit.Must(t, s.fetch(t.Context(), "/lost", 1))
	})
}
