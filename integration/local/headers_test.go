package local

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"ndfs/internal/testkit"
)

// largeHeader returns a safetensors file of 100 tensors, whose metadata has about size bytes.
func largeHeader(size int) []byte {
	var header bytes.Buffer
	header.WriteString(`{"__metadata__":{"notes":"` + strings.Repeat("x", size) + `"}`)
	for i := range 100 {
		fmt.Fprintf(&header, `,"t%d":{"dtype":"U8","shape":[1],"data_offsets":[%d,%d]}`, i, i, i+1)
	}
	header.WriteString("}")
	return append(append(binary.LittleEndian.AppendUint64(nil, uint64(header.Len())), header.Bytes()...), make([]byte, 100)...)
}

// listAtOnce lists many containers with large headers. It returns how many had all their
// tensors, and the daemon's peak memory in MiB.
func listAtOnce(t testing.TB, containers, headerBytes int) (listed, peak float64) {
	source := t.TempDir()
	nameOf := func(i int) string { return fmt.Sprintf("%d.safetensors", i) }
	testkit.WriteFile(t, filepath.Join(source, nameOf(0)), largeHeader(headerBytes))
	for i := 1; i < containers; i++ {
		testkit.Must(t, os.Link(filepath.Join(source, nameOf(0)), filepath.Join(source, nameOf(i))))
	}
	m := testkit.Mount(t, source)
	defer m.Unmount()
	var listers sync.WaitGroup
	var counting sync.Mutex
	for i := range containers {
		listers.Go(func() {
			entries, err := os.ReadDir(m.Path(nameOf(i)))
			if err != nil || len(entries) != 100 {
				t.Errorf("%s has %d entries: %v", nameOf(i), len(entries), err)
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
	listed, peak := listAtOnce(b, 64, 100<<20)
	testkit.AtLeast("64 containers with 100 MiB headers opened at once: those listed", listed, 64)
	testkit.AtMost("The same: the daemon's peak memory, MiB", peak, 2048)
}
