package remote_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
)

// largeFile is more than the daemon's buffers hold.
var largeFile = sync.OnceValue(func() []byte { return testkit.Array{Shape: []int64{52<<20 + 1}}.Bytes() })

func TestAFileLargerThanTheCacheIsFetchedOnce(t *testing.T) {
	s := onLightS3(t)
	s.put("large", largeFile())
	m := s.mount("--cache-size", "16M")
	holds(t, m.Path("large"), largeFile())
	if fetched := s.Counts().Bytes; fetched != int64(len(largeFile())) {
		t.Errorf("fetched %d bytes of %d", fetched, len(largeFile()))
	}
	const tail = "import mmap, os, sys; sys.stdout.buffer.write(mmap.mmap(os.open(sys.argv[1], 0), 0, prot=mmap.PROT_READ)[-9999:])"
	if testkit.Python(t, "-c", tail, m.Path("large")) != string(largeFile()[len(largeFile())-9999:]) {
		t.Error("mapped wrong bytes")
	}
	file := open(t, m.Path("large"))
	s.put("large", []byte("replaced"))
	if got, err := io.ReadAll(file); !errors.Is(err, syscall.ESTALE) || !bytes.HasPrefix(largeFile(), got) {
		t.Errorf("after a replacement: %d bytes, %v", len(got), err)
	}
}

func TestEightReadersOfALargeFileFetchItOnce(t *testing.T) {
	s := onLightS3(t)
	s.put("large", largeFile())
	m := s.mount()
	var readers errgroup.Group
	for range 8 {
		readers.Go(testkit.Command(t, "cmp", m.Path("large"), filepath.Join(s.dir, "large")).Run)
	}
	testkit.Must(t, readers.Wait())
	if fetched := s.Counts().Bytes; fetched != int64(len(largeFile())) {
		t.Errorf("fetched %d bytes of %d: %+v", fetched, len(largeFile()), statusOf(m).Cache)
	}
}

func TestNoOpenOrMappingDropsAnothersPages(t *testing.T) {
	t.Parallel()
	s := onLightS3(t)
	s.Set(lights3.Link{})
	s.put("plain", model().data)
	s.put(modelName, model().data)
	for _, flags := range [][]string{nil, {"--direct-io"}} {
		m := s.mount(flags...)
		testkit.Python(t, filepath.Join("testdata", "keep_pages.py"), m.Path("plain"), m.Path(modelName, "embed.npy"))
	}
}

func TestManyOpensAtOnceAllSucceedAsOneFile(t *testing.T) {
	t.Parallel()
	s := onLightS3(t)
	s.put(modelName, model().data)
	m := s.mount()
	for _, name := range []string{"embed.raw", "l0.up.weight.raw", "l1.down.weight.raw", ".ndfs/source"} {
		before, err := os.Stat(m.Path(modelName, name))
		testkit.Must(t, err)
		var opens errgroup.Group
		for range 32 {
			opens.Go(func() error {
				file, err := os.Open(m.Path(modelName, name))
				if err != nil {
					return err
				}
				t.Cleanup(func() { file.Close() })
				if now, err := file.Stat(); err != nil || !os.SameFile(before, now) {
					return errors.Join(err, errors.New(name+" has another inode number"))
				}
				return nil
			})
		}
		testkit.Must(t, opens.Wait())
	}
}

func TestOneTensorOfAMappedContainerFetchesLittleMore(t *testing.T) {
	t.Parallel()
	s, wide := onLightS3(t), newCheckpoint(0, 768, 6)
	s.put(modelName, wide.data)
	m, want := s.mount(), wide.tensor("l3.up.weight")
	const touch = "import mmap, os, sys; m = mmap.mmap(os.open(sys.argv[1], 0), 0, prot=mmap.PROT_READ); m[0]; sys.stdout.buffer.write(m[int(sys.argv[2]):int(sys.argv[3])])"
	got := testkit.Python(t, "-c", touch, m.Path(modelName, ".ndfs/source"), fmt.Sprint(want.offset), fmt.Sprint(want.offset+int64(len(want.data))))
	// The kernel itself reads a few MiB around each fault.
	if fetched := s.Counts().Bytes; got != string(want.data) || fetched > int64(len(want.data))+16*mib {
		t.Errorf("fetched %d bytes for a tensor of %d, in a file of %d", fetched, len(want.data), wide.size())
	}
}
