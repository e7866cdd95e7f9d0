package local

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"ndfs/internal/testkit"
)

// largeHeader returns a safetensors file whose header has nearly size bytes. They go to the
// tensors' names if there are many, and otherwise to the metadata.
func largeHeader(size, tensors int) []byte {
	const entryBytes, longestName = 66, 40
	nameBytes := min(size/tensors-entryBytes, longestName)
	var header bytes.Buffer
	for i := range tensors {
		fmt.Fprintf(&header, `"%0*d":{"dtype":"U8","shape":[1],"data_offsets":[%d,%d]},`, nameBytes, i, i, i+1)
	}
	text := `{` + header.String() + `"__metadata__":{"notes":"` + strings.Repeat("x", max(size-header.Len(), 0)) + `"}}`
	return append(append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), make([]byte, tensors)...)
}

// countEntries does not keep the names, of which there may be millions.
func countEntries(dir string) (count int, err error) {
	file, err := os.Open(dir)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	for {
		names, err := file.Readdirnames(1000)
		if count += len(names); errors.Is(err, io.EOF) {
			return count, nil
		} else if err != nil {
			return count, err
		}
	}
}

// listAtOnce lists many containers with large headers. It returns how many had all their
// tensors, and the daemon's peak memory in MiB.
func listAtOnce(t testing.TB, containers, headerBytes, tensors int) (listed, peak float64) {
	source := t.TempDir()
	nameOf := func(i int) string { return fmt.Sprintf("%d.safetensors", i) }
	testkit.WriteFile(t, filepath.Join(source, nameOf(0)), largeHeader(headerBytes, tensors))
	for i := 1; i < containers; i++ {
		testkit.Must(t, os.Link(filepath.Join(source, nameOf(0)), filepath.Join(source, nameOf(i))))
	}
	m := testkit.Mount(t, source)
	defer m.Unmount()
	var listers sync.WaitGroup
	var counting sync.Mutex
	for i := range containers {
		listers.Go(func() {
			entries, err := countEntries(m.Path(nameOf(i)))
			if err != nil || entries != tensors {
				t.Errorf("%s has %d entries: %v", nameOf(i), entries, err)
				return
			}
			counting.Lock()
			defer counting.Unlock()
			listed++
		})
	}
	listers.Wait()
	return listed, float64(testkit.ProcessBytes(t, m.Pid, "VmHWM")) / (1 << 20)
}

func BenchmarkLargeHeaders(b *testing.B) {
	for name, tensors := range map[string]int{"metadata": 100, "tensors": 1_000_000} {
		b.Run(name, func(b *testing.B) {
			listed, peak := listAtOnce(b, 64, 100<<20, tensors)
			testkit.AtLeast(fmt.Sprintf("64 containers with 100 MiB headers of %d tensors, opened at once: those listed", tensors), listed, 64)
			testkit.AtMost("The same: the daemon's peak memory, MiB", peak, 2048)
		})
	}
}
