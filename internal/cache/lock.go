package cache

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Locks belong to an open file description, not to a process. So a second
// descriptor conflicts with the first even here, and one passed to another
// process keeps its locks.

// An evictor holds a range only while it punches a hole.
const rangeLockWait = 250 * time.Millisecond

var errLocked = errors.New("another process holds a lock for too long; it may be stopped")

// readLock waits only for an evictor.
func readLock(file *os.File, off, n int64) error {
	return lockWithin(rangeLockWait, file, unix.F_RDLCK, off, n)
}

// lockWithin polls, because the kernel's own wait has no deadline.
func lockWithin(limit time.Duration, file *os.File, kind int16, off, n int64) error {
	deadline := time.Now().Add(limit)
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		if err := setLock(file, kind, off, n); !errors.Is(err, unix.EAGAIN) {
			return err
		}
		if time.Now().After(deadline) {
			return errLocked
		}
		time.Sleep(pause)
	}
}

// tryWriteLock locks to the end of all possible offsets when n is 0.
func tryWriteLock(file *os.File, off, n int64) bool {
	return setLock(file, unix.F_WRLCK, off, n) == nil
}

func unlock(file *os.File, off, n int64) {
	// A failure leaves the range locked until the file is closed, which is safe.
	_ = setLock(file, unix.F_UNLCK, off, n)
}

func setLock(file *os.File, kind int16, off, n int64) error {
	return uninterrupted(func() error {
		return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: off, Len: n})
	})
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
