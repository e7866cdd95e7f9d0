package remote_test

import (
	"bytes"
	"errors"
	"io"
	"syscall"
	"testing"

	"ndfs/internal/testkit"
)

// A file of this size bypasses the page cache.
func TestALargeFileReadsMapsAndGoesStale(t *testing.T) {
	data := testkit.Array{Shape: []int64{16<<20 + 1}}.Bytes()
	s := onS3(t)
	s.put("large", data)
	m := s.mount("--cache-size", "16M")
	if !bytes.Equal(testkit.ReadFile(t, m.Path("large")), data) {
		t.Error("read wrong bytes")
	}
	const tail = "import mmap, os, sys; sys.stdout.buffer.write(mmap.mmap(os.open(sys.argv[1], 0), 0, prot=mmap.PROT_READ)[-9999:])"
	if testkit.Python(t, "-c", tail, m.Path("large")) != string(data[len(data)-9999:]) {
		t.Error("mapped wrong bytes")
	}
	file := open(t, m.Path("large"))
	s.put("large", []byte("replaced"))
	if got, err := io.ReadAll(file); !errors.Is(err, syscall.ESTALE) || !bytes.HasPrefix(data, got) {
		t.Errorf("after a replacement: %d bytes, %v", len(got), err)
	}
}
