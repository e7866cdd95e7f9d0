package catalog

import (
	"archive/zip"
	"bytes"
	"fmt"
	"path/filepath"
	"testing"

	"ndfs/format"
	"ndfs/internal/cache"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
	"ndfs/remote/local"
)

func TestACompressedTensorReadsWhetherOrNotItFitsTheCache(t *testing.T) {
	values := testkit.Array{Shape: []int64{1 << 19}}.Bytes()
	member := formattest.Npy(fmt.Sprintf("{'descr': '|u1', 'fortran_order': False, 'shape': (%d,)}", len(values)), string(values))
	archive := formattest.Zip(zip.Deflate, "a.npy", string(member))
	for _, cacheSize := range []int64{64 << 20, 1 << 20} {
		path := filepath.Join(t.TempDir(), "a.npz")
		c := New(local.Store{}, cache.New(t.TempDir(), cacheSize), Options{})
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
				t.Errorf("cache size %d, offset %d: wrong bytes: %v", cacheSize, off, err)
			}
		}
		// Deflate stores random bytes uncompressed. So the damaged stream still decodes,
		// and only the checksum shows the damage.
		testkit.WriteFile(t, path, bytes.Replace(archive, values[2_000_000:][:8], make([]byte, 8), 1))
		_, err := read(0)
		formattest.CheckError(t, err, format.ErrCorrupt, path, "CRC-32")
		testkit.Must(t, c.Close())
	}
}
