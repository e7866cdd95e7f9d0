package catalog

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"ndfs/internal/cache"
	"ndfs/internal/objects"
	"ndfs/remote"
)

// slowFolder is a remote store of one directory, whose listings are slow.
type slowFolder struct {
	remote.Store
	files    []remote.Info
	modified time.Time
	listings int
}

func (s *slowFolder) Stat(_ context.Context, path string) (remote.Info, error) {
	if path == "/" {
		return remote.Info{Path: path, Kind: remote.Dir, ModTime: s.modified}, nil
	}
	if file, ok := objects.Find(s.files, path); ok {
		return file, nil
	}
	return remote.Info{}, fs.ErrNotExist
}

func (s *slowFolder) List(context.Context, string) ([]remote.Info, error) {
	s.listings++
	time.Sleep(3 * time.Second)
	return slices.Clone(s.files), nil
}

func (*slowFolder) URL(path string) string { return path }

func (*slowFolder) Close() error { return nil }

func TestMissesShareAScanUntilTheDirectoryChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &slowFolder{modified: time.Now()}
		c := New(store, cache.New(t.TempDir(), 1<<20), Options{MaxAge: time.Second, Timeout: 30 * time.Second})
		defer c.Close()
		for i := range 100 {
			time.Sleep(time.Second)
			if leaders, err := c.Leaders(t.Context(), "/", fmt.Sprint(i)); err != nil || len(leaders) > 0 {
				t.Fatalf("leaders %v: %v", leaders, err)
			}
		}
		if store.listings > 2 {
			t.Errorf("%d listings", store.listings)
		}
		store.files, store.modified = []remote.Info{{Path: "/new-00001-of-00002.gguf"}}, time.Now()
		// The store is slow, so the first lookup may still get the old listing.
		for range 3 {
			time.Sleep(time.Second)
			_, _ = c.Leaders(t.Context(), "/", "new")
		}
		if leaders, err := c.Leaders(t.Context(), "/", "new"); err != nil || len(leaders) != 1 {
			t.Errorf("a new set has the leaders %v: %v", leaders, err)
		}
	})
}
