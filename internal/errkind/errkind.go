// Package errkind keeps the kind of an error on its way from a store to a user.
//
// A kind is a sentinel error in Go, a name on the socket and in Python, and an
// errno. The table in this file is the only place that links the three.
package errkind

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"strings"
	"syscall"

	"ndfs/format"
	"ndfs/remote"
)

// Kind is a class of errors. The zero value stands for all other errors.
type Kind struct {
	// Name is part of the protocol and of the Python client, so it never changes.
	Name     string
	Sentinel error
	Errno    syscall.Errno
}

// An error may wrap several sentinels, and then the first of these rows wins.
// For example, a file that is deleted while it is open has "changed".
var kinds = []Kind{
	{"changed", remote.ErrChanged, syscall.ESTALE},
	{"not_found", fs.ErrNotExist, syscall.ENOENT},
	{"permission", fs.ErrPermission, syscall.EACCES},
	{"unavailable", remote.ErrUnavailable, syscall.EIO},
	{"corrupt", format.ErrCorrupt, syscall.EIO},
	{"unsupported", format.ErrUnsupported, syscall.EIO},
	{"limit", format.ErrLimit, syscall.EIO},
	{"directory", syscall.EISDIR, syscall.EISDIR},
	{"invalid", fs.ErrInvalid, syscall.EINVAL},
}

// Of returns the kind of an error.
func Of(err error) Kind {
	for _, kind := range kinds {
		if errors.Is(err, kind.Sentinel) {
			return kind
		}
	}
	return Kind{}
}

// Restore makes an error from the message and the name of the kind that another
// process sent. Each line of the message is an error of its own, as after errors.Join.
// An unknown name gives an error of no kind.
func Restore(message, name string) error {
	var lines []error
	for line := range strings.SplitSeq(message, "\n") {
		lines = append(lines, errors.New(line))
	}
	for _, kind := range kinds {
		if kind.Name == name {
			return Mark(errors.Join(lines...), kind.Sentinel)
		}
	}
	return errors.Join(lines...)
}

// Mark returns an error with the message of err, which also wraps sentinel.
func Mark(err, sentinel error) error { return marked{err, sentinel} }

type marked struct {
	error
	sentinel error
}

func (m marked) Unwrap() []error { return []error{m.error, m.sentinel} }

// Invalidf formats an error in a caller's arguments or options. It wraps
// fs.ErrInvalid, for which a command exits with status 2.
func Invalidf(format string, args ...any) error {
	return Mark(fmt.Errorf(format, args...), fs.ErrInvalid)
}

// ErrInternal marks a bug in ndfs.
var ErrInternal = errors.New("internal error")

// CatchPanic runs work, and returns a panic as an error that wraps ErrInternal.
// A daemon uses it so that a bug fails one request, and not every reader.
func CatchPanic(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v\n%s", ErrInternal, cause, debug.Stack())
		}
	}()
	return work()
}
