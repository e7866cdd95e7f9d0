package objects

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"ndfs/internal/cache"
	"ndfs/internal/testkit"
	"ndfs/remote"
)

// oneFile is a remote store that holds /f, and can be made to fall silent.
type oneFile struct {
	remote.Store
	version, requests atomic.Int64
	silent            atomic.Bool
}

func (s *oneFile) Stat(ctx context.Context, path string) (remote.Info, error) {
	s.requests.Add(1)
	if s.silent.Load() {
		<-ctx.Done()
		return remote.Info{}, remote.ErrUnavailable
	}
	time.Sleep(10 * time.Millisecond)
	if path != "/f" {
		return remote.Info{}, fs.ErrNotExist
	}
	return remote.Info{Path: path, Size: 1, Version: fmt.Sprint(s.version.Load())}, nil
}

func (s *oneFile) List(ctx context.Context, _ string) ([]remote.Info, error) {
	file, err := s.Stat(ctx, "/f")
	return []remote.Info{file}, err
}

func (*oneFile) Read(context.Context, remote.Info, int64, int64) (io.ReadCloser, error) {
	return nil, remote.ErrChanged
}

func (*oneFile) URL(path string) string { return path }

func (*oneFile) Close() error { return nil }

// withOneFile runs a test on a clock that only moves when all are waiting.
func withOneFile(t *testing.T, test func(t *testing.T, c *Store, store *oneFile, expect func(version string, requests int64))) {
	synctest.Test(t, func(t *testing.T) {
		store := new(oneFile)
		c := New(store, cache.New(t.TempDir(), 1<<20), Options{MaxAge: time.Second, Timeout: 30 * time.Second})
		defer c.Close()
		test(t, c, store, func(version string, requests int64) {
			t.Helper()
			if file, err := c.Stat(t.Context(), "/f"); file.Version != version || requests > 0 && store.requests.Load() != requests {
				t.Errorf("version %q after %d requests, want %q after %d: %v", file.Version, store.requests.Load(), version, requests, err)
			}
		})
	})
}

func TestAnswersAreSharedUntilTheyAge(t *testing.T) {
	withOneFile(t, func(t *testing.T, c *Store, store *oneFile, expect func(string, int64)) {
		var askers sync.WaitGroup
		for range 10 {
			askers.Go(func() { expect("0", 1) })
		}
		askers.Wait()
		store.version.Store(1)
		expect("0", 1)
		time.Sleep(time.Second)
		expect("1", 2)

		store.version.Store(2)
		_, err := c.List(t.Context(), "/")
		testkit.Must(t, err)
		if _, err := c.Stat(t.Context(), "/absent"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a name that the listing lacks: %v", err)
		}
		expect("2", 3)
	})
}

func TestAnAnswerInUseIsRenewedBeforeItExpires(t *testing.T) {
	withOneFile(t, func(t *testing.T, _ *Store, store *oneFile, expect func(string, int64)) {
		expect("0", 1)
		for range 100 {
			time.Sleep(30 * time.Millisecond)
			if took := testkit.Timed(func() { expect("0", 0) }); took > 0 {
				t.Fatalf("a stat waited for %s", took)
			}
		}
		if time.Sleep(time.Minute); store.requests.Load() > 5 {
			t.Errorf("3 seconds of use took %d requests", store.requests.Load())
		}
	})
}

func TestAReadThatFindsAChangeInvalidatesTheStat(t *testing.T) {
	withOneFile(t, func(t *testing.T, c *Store, store *oneFile, expect func(string, int64)) {
		file, _ := c.Stat(t.Context(), "/f")
		store.version.Store(1)
		object, err := c.Open(file)
		testkit.Must(t, err)
		defer object.Close()
		if _, err := object.Head(t.Context(), 1); !errors.Is(err, remote.ErrChanged) {
			t.Errorf("read: %v", err)
		}
		expect("1", 2)
	})
}

func TestTheLastKnownVersionOutlastsAnOutage(t *testing.T) {
	withOneFile(t, func(t *testing.T, c *Store, store *oneFile, expect func(string, int64)) {
		expect("0", 1)
		store.silent.Store(true)
		store.version.Store(1)
		for range 40 {
			time.Sleep(2 * time.Second)
			if took := testkit.Timed(func() { expect("0", 0) }); took > maxSilence || c.StoreStats().UnavailableSince.IsZero() {
				t.Fatalf("answered after %s, with %+v", took, c.StoreStats())
			}
		}
		if _, err := c.Stat(t.Context(), "/unknown"); !errors.Is(err, remote.ErrUnavailable) {
			t.Errorf("a name never seen: %v", err)
		}
		store.silent.Store(false)
		time.Sleep(time.Minute)
		if expect("1", 0); !c.StoreStats().UnavailableSince.IsZero() {
			t.Error("the outage never ended")
		}
	})
}

func TestNoAnswerFromBeforeAnEditIsUsed(t *testing.T) {
	withOneFile(t, func(_ *testing.T, c *Store, store *oneFile, expect func(string, int64)) {
		expect("0", 1)
		store.version.Store(1)
		c.Edited("/other")
		expect("1", 2)

		store.silent.Store(true)
		c.Edited("/other")
		expect("1", 0)
		c.Edited("/f")
		expect("", 0)
	})
}
