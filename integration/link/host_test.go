package link_test

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
)

const (
	// A turn starts with at least roomToStart of memory and of disk, and is stopped below roomToGoOn.
	roomToStart = 5 * gib
	roomToGoOn  = 1 * gib
	mostDirty   = 4 * gib
)

// host is what the machine has left, in bytes.
type host struct{ available, dirty, disk int64 }

func readHost() (host, error) {
	memory, err := testkit.ProcBytes("/proc/meminfo", "MemAvailable", "Dirty", "Writeback")
	var disk unix.Statfs_t
	if err := errors.Join(err, unix.Statfs(os.TempDir(), &disk)); err != nil {
		return host{}, err
	}
	return host{memory[0], memory[1] + memory[2], int64(disk.Bavail) * disk.Bsize}, nil
}

func (h host) String() string {
	return fmt.Sprintf("%.1f GiB available, %d MiB dirty, %.0f GiB of disk", float64(h.available)/gib, h.dirty/mib, float64(h.disk)/gib)
}

// checkRoom fails if the machine is short of memory or disk.
func checkRoom(room int64) error {
	h, err := readHost()
	if err == nil && (h.available < room || h.disk < room || h.dirty > mostDirty) {
		return fmt.Errorf("stopped before the machine runs out: %s", h)
	}
	return err
}

// writeBack leaves a file system with nothing to write during someone's turn.
func writeBack(b *testing.B, dir string) {
	file, err := os.Open(dir)
	testkit.Must(b, err)
	defer file.Close()
	testkit.Must(b, unix.Syncfs(int(file.Fd())))
}

// newMemory maps untouched memory that may use huge pages, as NumPy's and the client's does.
func newMemory(b *testing.B, size int64) (memory []byte, free func()) {
	memory, err := unix.Mmap(-1, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	testkit.Must(b, err)
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // a kernel may have none
	return memory, func() { testkit.Must(b, unix.Munmap(memory)) }
}

// warmMemory touches memory and frees it. A virtual machine may hand free memory
// back to its host, and the first to need it again would pay for that.
func warmMemory(b *testing.B, size int64) {
	memory, free := newMemory(b, size)
	defer free()
	for i := 0; i < len(memory); i += 4096 {
		memory[i] = 1
	}
}
