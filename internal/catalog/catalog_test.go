package catalog

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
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

// emptyStore is a remote store whose listings are slow.
type emptyStore struct {
	remote.Store
	listings int
}

func (*emptyStore) Stat(context.Context, string) (remote.Info, error) {
	return remote.Info{}, fs.ErrNotExist
}

func (s *emptyStore) List(context.Context, string) ([]remote.Info, error) {
	s.listings++
	time.Sleep(time.Second)
	return nil, nil
}

func (*emptyStore) URL(path string) string { return path }

func (*emptyStore) Close() error { return nil }

func TestMissesShareAScanOfTheirDirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(emptyStore)
		c := New(store, cache.New(t.TempDir(), 1<<20), Options{Timeout: 30 * time.Second})
		defer c.Close()
		for i := range 100 {
			if leaders, err := c.Leaders(t.Context(), "/", fmt.Sprint(i)); err != nil || len(leaders) > 0 {
				t.Fatalf("leaders %v: %v", leaders, err)
			}
		}
		if store.listings != 1 {
			t.Errorf("%d listings", store.listings)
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
