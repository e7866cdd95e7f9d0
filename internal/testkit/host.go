package testkit

import (
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// WriteBack leaves a file system with nothing to write during someone's turn.
func WriteBack(t testing.TB, dir string) {
	file, err := os.Open(dir)
	Must(t, err)
	defer file.Close()
	Must(t, unix.Syncfs(int(file.Fd())))
}

// NewMemory maps untouched memory that may use huge pages, as NumPy's and the client's does.
func NewMemory(t testing.TB, size int64) (memory []byte, free func()) {
	memory, err := unix.Mmap(-1, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	Must(t, err)
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // a kernel may have none
	return memory, func() { Must(t, unix.Munmap(memory)) }
}

// WarmMemory touches memory and frees it. A virtual machine may hand free memory
// back to its host, and the first to need it again would pay for that.
func WarmMemory(t testing.TB, size int64) {
	memory, free := NewMemory(t, size)
	defer free()
	for i := 0; i < len(memory); i += 4096 {
		memory[i] = 1
	}
}

// Every calls a function at intervals, and once more when it is stopped.
func Every(interval time.Duration, do func()) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		defer do()
		for ticks := time.Tick(interval); ; do() {
			select {
			case <-ticks:
			case <-stopping:
				return
			}
		}
	}()
	return func() { close(stopping); <-stopped }
}

// WatchMemory samples a process's anonymous and shared memory until peak is called.
func WatchMemory(pid int) (peak func() int64) {
	var most int64
	stop := Every(10*time.Millisecond, func() {
		// Whoever started the process reports its death.
		if sizes, err := ProcBytes(fmt.Sprintf("/proc/%d/status", pid), "RssAnon", "RssShmem"); err == nil {
			most = max(most, sizes[0]+sizes[1])
		}
	})
	return func() int64 { stop(); return most }
}
