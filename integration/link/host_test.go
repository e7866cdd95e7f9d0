package link_test

import (
	"errors"
	"fmt"
	"os"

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
