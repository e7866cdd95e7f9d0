package catalog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"ndfs/internal/cache"
	"ndfs/remote"
)

// muteStore never sends a file's bytes. Like HDFS without its datanodes, it can still
// tell that a file has been replaced.
type muteStore struct {
	remote.Store
	began time.Time
	// Every file is replaced once in each period. Stats are answered during answerFor.
	period, answerFor time.Duration
}

func (s muteStore) version() string { return fmt.Sprint(int(time.Since(s.began) / s.period)) }

func (s muteStore) Stat(ctx context.Context, path string) (remote.Info, error) {
	if path != "/other" && time.Since(s.began) >= s.answerFor {
		<-ctx.Done()
		return remote.Info{}, ctx.Err()
	}
	return remote.Info{Path: path, Size: 100, Version: s.version()}, nil
}

func (s muteStore) Read(ctx context.Context, file remote.Info, _, _ int64) (io.ReadCloser, error) {
	if file.Version != s.version() {
		return nil, remote.ErrChanged
	}
	<-ctx.Done()
	return nil, ctx.Err()
}

func (muteStore) URL(path string) string { return path }

func (muteStore) Close() error { return nil }

func TestTimeoutsOnOneFileDoNotAddUp(t *testing.T) {
	const timeout, never = 5 * time.Second, time.Hour
	for name, store := range map[string]muteStore{
		"replaced during each parse":      {period: timeout * 7 / 10, answerFor: never},
		"replaced after the last attempt": {period: timeout * 9 / 10, answerFor: never},
		"a stat and then a read":          {period: never, answerFor: time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store.began = time.Now()
				blocks := cache.New(t.TempDir(), 1<<20)
				defer blocks.Close()
				c := New(store, blocks, Options{Timeout: timeout})
				defer c.Close()
				if _, err := c.Stat(t.Context(), "/f"); err != nil {
					t.Fatal(err)
				}
				// The store does not seem to be down, since another file is answered for.
				var other sync.WaitGroup
				defer other.Wait()
				asking, stop := context.WithCancel(t.Context())
				defer stop()
				other.Go(func() {
					for ; asking.Err() == nil; time.Sleep(timeout / 20) {
						_, _ = c.Stat(asking, "/other") // only the request matters
					}
				})
				time.Sleep(time.Millisecond)
				// The kernel repeats a lookup that fails while it checks a name that it knows.
				for range 2 {
					if _, err := c.Index(t.Context(), "/f"); !errors.Is(err, remote.ErrUnavailable) {
						t.Errorf("the error is %v", err)
					}
				}
				if took := time.Since(store.began); took < timeout || took > timeout*3/2 {
					t.Errorf("it took %v, with a timeout of %v", took, timeout)
				}
			})
		})
	}
}
