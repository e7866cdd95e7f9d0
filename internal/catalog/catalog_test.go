package catalog

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"ndfs/format"
	"ndfs/internal/cache"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
	"ndfs/remote"
	"ndfs/remote/local"
)

// oneFile is a remote store that holds /f, and can be made to fall silent.
type oneFile struct {
	local.Store
	version, requests, listings atomic.Int64
	silent                      atomic.Bool
	slowListing                 bool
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
	if s.listings.Add(1); s.slowListing {
		time.Sleep(time.Second)
	}
	file, err := s.Stat(ctx, "/f")
	return []remote.Info{file}, err
}

func (*oneFile) Read(context.Context, remote.Info, int64, int64) (io.ReadCloser, error) {
	return nil, remote.ErrChanged
}

// withOneFile runs a test on a clock that only moves when all are waiting.
func withOneFile(t *testing.T, test func(t *testing.T, c *Catalog, store *oneFile, expect func(version string, requests int64))) {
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
	withOneFile(t, func(t *testing.T, c *Catalog, store *oneFile, expect func(string, int64)) {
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

func TestAReadThatFindsAChangeEndsTheTrust(t *testing.T) {
	withOneFile(t, func(t *testing.T, c *Catalog, store *oneFile, expect func(string, int64)) {
		file, _ := c.Stat(t.Context(), "/f")
		store.version.Store(1)
		object, err := c.Open(file)
		testkit.Must(t, err)
		defer object.Close()
		if _, err := object.head(t.Context(), 1); !errors.Is(err, remote.ErrChanged) {
			t.Errorf("read: %v", err)
		}
		expect("1", 2)
	})
}

func TestTheLastKnownVersionOutlastsAnOutage(t *testing.T) {
	withOneFile(t, func(t *testing.T, c *Catalog, store *oneFile, expect func(string, int64)) {
		expect("0", 1)
		store.silent.Store(true)
		store.version.Store(1)
		for range 40 {
			time.Sleep(2 * time.Second)
			if took := testkit.Timed(func() { expect("0", 0) }); took > patience || c.StoreStats().UnavailableSince.IsZero() {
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

func TestMissesShareAScanOfTheirDirectory(t *testing.T) {
	withOneFile(t, func(t *testing.T, c *Catalog, store *oneFile, _ func(string, int64)) {
		c.opts.MaxAge = 0
		store.slowListing = true
		for i := range 100 {
			if leaders, err := c.Leaders(t.Context(), "/", fmt.Sprint(i)); err != nil || len(leaders) > 0 {
				t.Fatalf("leaders %v: %v", leaders, err)
			}
		}
		if n := store.listings.Load(); n != 1 {
			t.Errorf("%d listings", n)
		}
	})
}

func TestIndexesThatAreTakenInTurnStay(t *testing.T) {
	withOneFile(t, func(t *testing.T, c *Catalog, _ *oneFile, _ func(string, int64)) {
		const shards = 30
		builds := 0
		for turn := range 10 * shards {
			_, err := derive(t.Context(), c, fmt.Sprint(turn%shards), func(context.Context) (int, int64, error) {
				builds++
				return 0, derivedBytes / 8, nil
			})
			testkit.Must(t, err)
		}
		time.Sleep(2 * demandLife)
		if _, kept := c.derived.get("0"); builds > 2*shards || kept {
			t.Errorf("%d builds of %d indexes; kept when idle: %t", builds, shards, kept)
		}
	})
}

func TestACompressedTensorReadsWithOrWithoutRoom(t *testing.T) {
	values := testkit.Array{Shape: []int64{1 << 19}}.Bytes()
	member := formattest.Npy(fmt.Sprintf("{'descr': '|u1', 'fortran_order': False, 'shape': (%d,)}", len(values)), string(values))
	archive := formattest.Zip(zip.Deflate, "a.npy", string(member))
	for _, room := range []int64{64 << 20, 1 << 20} {
		path := filepath.Join(t.TempDir(), "a.npz")
		c := New(local.Store{}, cache.New(t.TempDir(), room), Options{})
		read := func(off int64) ([]byte, error) {
			ix, err := c.Index(t.Context(), path)
			testkit.Must(t, err)
			reader, got := ix.Open(), make([]byte, 1000)
			defer reader.Close()
			return got, reader.Locate(ix.Tensors[0].Data).ReadFull(t.Context(), got, off)
		}
		testkit.WriteFile(t, path, archive)
		for _, off := range []int64{500_000, 700_000, 600_000, 0, 2_000_000, 1, 2, 3, 4} {
			if got, err := read(off); err != nil || !bytes.Equal(got, values[off:off+1000]) {
				t.Errorf("room %d, offset %d: wrong bytes: %v", room, off, err)
			}
		}
		// Random values are stored in the stream as they are, so only the checksum can tell.
		testkit.WriteFile(t, path, bytes.Replace(archive, values[2_000_000:][:8], make([]byte, 8), 1))
		_, err := read(0)
		formattest.CheckError(t, err, format.ErrCorrupt, path, "CRC-32")
		testkit.Must(t, c.Close())
	}
}
