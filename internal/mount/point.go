package mount

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// answerTime is how long Prepare waits for a daemon. The kernel answers at once for
// a dead one, so a daemon that takes longer is alive.
const answerTime = time.Second

// BusyError is Prepare's error for a directory that has a live FUSE mount.
type BusyError struct {
	Entry
	given string
}

// Replaceable reports whether the mount is one of ndfs that this user made.
func (e *BusyError) Replaceable() bool { return e.IsOurs() && e.owner == strconv.Itoa(os.Geteuid()) }

func (e *BusyError) Error() string {
	advice := "unmount it or choose another directory"
	if e.Replaceable() {
		advice = "use --replace, " + advice
	} else if e.IsOurs() {
		advice = "only user " + e.owner + " can replace it, so " + advice
	}
	return fmt.Sprintf("mount point %s is busy: %s is mounted there; %s", e.given, e.Source, advice)
}

// Prepare checks a mount point, clears it of any mount that a killed ndfs left,
// and returns its path without links.
func Prepare(dir string) (resolved string, cleared bool, err error) {
	if resolved, err = Resolve(dir); err != nil {
		return "", false, err
	}
	for {
		entry, mounted, err := At(resolved)
		switch {
		case err != nil:
			return "", cleared, err
		case !mounted || entry.Type != "fuse" && !strings.HasPrefix(entry.Type, "fuse."):
			return resolved, cleared, checkDirectory(dir)
		case !errors.Is(entry.Ping(answerTime), errDead):
			return "", cleared, &BusyError{entry, dir}
		case !entry.IsOurs():
			return "", cleared, fmt.Errorf("mount point %s is stale: its %s daemon has died; clear it with `fusermount3 -uz %[1]s`", dir, entry.Type)
		}
		if err := detach(resolved, forcibly); err != nil {
			return "", cleared, fmt.Errorf("mount point %s is stale: have its owner run `ndfs unmount --force %[1]s`: %w", dir, err)
		}
		cleared = true
	}
}

func checkDirectory(dir string) error {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("mount point %s does not exist: create it with `mkdir -p %[1]s`", dir)
	case err == nil && !info.IsDir():
		return fmt.Errorf("mount point %s is not a directory: even a single file mounts on one", dir)
	}
	return err
}

var errDead = errors.New("has died")

// Ping reports that a FUSE mount's daemon is dead, or does not answer in time.
func (e Entry) Ping(timeout time.Duration) error {
	answer := make(chan error, 1)
	// Unlike stat, statfs is never answered from the kernel's cache.
	go func() { answer <- unix.Statfs(e.Dir, new(unix.Statfs_t)) }()
	select {
	case err := <-answer:
		if errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ECONNABORTED) {
			return fmt.Errorf("the daemon of %s %w: mount it again, or run `ndfs unmount %[1]s`; its log, or crash.log in ndfs's runtime folder, may say why", e.Dir, errDead)
		}
		return nil
	case <-time.After(timeout):
		return fmt.Errorf("the daemon of %s does not answer: `ndfs unmount --force %[1]s` removes its mount", e.Dir)
	}
}
