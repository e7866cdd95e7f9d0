package cache

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Locks belong to an open file description, not to a process. So a second
// descriptor conflicts with the first even here, and one passed to another
// process keeps its locks.

// readLock waits only for an evictor, which holds its locks briefly.
func readLock(file *os.File, off, n int64) error {
	return setLock(file, unix.F_OFD_SETLKW, unix.F_RDLCK, off, n)
}

// tryWriteLock locks to the end of all possible offsets when n is 0.
func tryWriteLock(file *os.File, off, n int64) bool {
	return setLock(file, unix.F_OFD_SETLK, unix.F_WRLCK, off, n) == nil
}

func unlock(file *os.File, off, n int64) {
	// A failure leaves the range locked until the file is closed, which is safe.
	_ = setLock(file, unix.F_OFD_SETLK, unix.F_UNLCK, off, n)
}

func setLock(file *os.File, command int, kind int16, off, n int64) error {
	return uninterrupted(func() error {
		return unix.FcntlFlock(file.Fd(), command, &unix.Flock_t{Type: kind, Start: off, Len: n})
	})
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
