package mount

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A mount stays busy for a moment after its last user has gone, while the
// kernel's readahead ends.
const (
	busyTries = 10
	busyPause = 20 * time.Millisecond
)

// Unmount removes a mount of ndfs. With force it does so even if the mount is in
// use or its daemon is stuck, and what is open there fails from then on.
func Unmount(dir string, force bool) error {
	resolved, err := Resolve(dir)
	if err != nil {
		return err
	}
	entry, _, err := At(resolved)
	if err != nil {
		return err
	}
	if !entry.IsOurs() {
		return fmt.Errorf("%s is not a mount point of ndfs", dir)
	}
	how := unlessBusy
	if force {
		how = forcibly
		// Only root can abort the connection by unmounting. Other users can do it here,
		// if fusectl is mounted. That wakes the readers who wait for a stuck daemon.
		_ = writeSetting(fmt.Sprintf("/sys/fs/fuse/connections/%d/abort", entry.major<<20|entry.minor), 1)
	}
	for try := 1; ; try++ {
		err := detach(resolved, how)
		// fusermount3 reports no errno, so its message is the only sign of EBUSY.
		if err == nil || !strings.HasSuffix(strings.ToLower(err.Error()), unix.EBUSY.Error()) {
			return err
		}
		if try == busyTries {
			return fmt.Errorf("%s is busy: close what is open there (`fuser -vm %[1]s` shows it), or use --force", dir)
		}
		time.Sleep(busyPause)
	}
}

// The ways to detach, as flags of umount2. Each but the first works on a busy mount.
const (
	unlessBusy = 0
	// lazily leaves open files working.
	lazily = unix.MNT_DETACH
	// forcibly makes open files fail, if root does it.
	forcibly = unix.MNT_DETACH | unix.MNT_FORCE
)

func detach(dir string, how int) error {
	args := "-uz"
	if how == unlessBusy {
		args = "-u"
	}
	err := unix.Unmount(dir, how|unix.UMOUNT_NOFOLLOW)
	if errors.Is(err, unix.EPERM) {
		return runHelper(nil, args, "--", dir)
	} else if err != nil {
		return fmt.Errorf("unmount %s: %w", dir, err)
	}
	return nil
}
