package catalog

import (
	"context"
	"io"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"ndfs/internal/cache"
	"ndfs/internal/extent"
	"ndfs/internal/testkit"
	"ndfs/remote"
	"ndfs/remote/local"
)

// refusingStore is a remote store whose reads fail until it is told otherwise.
type refusingStore struct {
	remote.Store
	refused atomic.Int64
	mended  atomic.Bool
}

func (s *refusingStore) Read(ctx context.Context, file remote.Info, off, n int64) (io.ReadCloser, error) {
	if !s.mended.Load() {
		s.refused.Add(1)
		return nil, io.ErrClosedPipe
	}
	return s.Store.Read(ctx, file, off, n)
}

func TestAPlainFileIsIndexedOnceTheStoreAnswers(t *testing.T) {
	path, store := filepath.Join(t.TempDir(), "a.params"), &refusingStore{Store: local.Store{}}
	testkit.WriteParams(t, path, testkit.Arrays(2, 1000)...)
	blocks := cache.New(t.TempDir(), 64<<20)
	c := New(store, blocks, Options{Timeout: time.Second})
	defer func() { testkit.Must(t, c.Close()); testkit.Must(t, blocks.Close()) }()
	file, err := c.StatFile(t.Context(), path)
	testkit.Must(t, err)
	w := c.PlainWindow(file, extent.Bytes(make([]byte, 4<<20)))
	after := func(happened func() bool) func() bool {
		return func() bool { w.Observe(1<<20, 2<<20); return happened() }
	}
	testkit.Eventually(t, "a failed parse", after(func() bool { return store.refused.Load() > 0 }))
	store.mended.Store(true)
	object, err := c.Open(file)
	testkit.Must(t, err)
	defer object.Close()
	testkit.Eventually(t, "a saved index", after(func() bool { return object.Cached().NoteBytes() > 0 }))
}
