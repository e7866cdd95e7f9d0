package errkind

import (
	"errors"
	"fmt"
	"syscall"
)

// NameLimit adds the limit, and how to raise it, to an error that says that this process
// has no descriptor left. It returns any other error as it is.
func NameLimit(err error) error {
	var limit syscall.Rlimit
	if !errors.Is(err, syscall.EMFILE) || errors.As(err, new(atLimit)) || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return err
	}
	return atLimit{err, limit.Cur}
}

type atLimit struct {
	error
	limit uint64
}

func (e atLimit) Error() string {
	return fmt.Sprintf("%v (ndfs may have %d open files: raise `ulimit -n`, or LimitNOFILE under systemd)", e.error, e.limit)
}

func (e atLimit) Unwrap() error { return e.error }
