package hdfs

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"syscall"

	"github.com/colinmarc/hdfs/v2"

	"ndfs/remote"
)

// verdict is an error of this package's, which needs no classifying.
type verdict struct{ error }

func (v verdict) Unwrap() error { return v.error }

// exception is a Java exception that the namenode threw.
type exception interface {
	error
	hdfs.Error
}

var (
	errNotDir  = verdict{syscall.ENOTDIR}
	errChanged = verdict{remote.ErrChanged}
	// The library would take each stripe for a whole replica.
	errErasureCoded = verdict{fmt.Errorf("%w: the file is erasure-coded; use a replicated folder", errors.ErrUnsupported)}
)

// classify says what an error of the library means. Most reach us as text alone.
func classify(err error, user string) error {
	if known, ok := errors.AsType[verdict](err); ok || err == nil {
		return known.error
	}
	if thrown, ok := errors.AsType[exception](err); ok {
		return classifyException(thrown)
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	_, socket := errors.AsType[*net.OpError](err)
	text := err.Error()
	switch {
	case socket:
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w for HDFS user %s", err, user)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrExist), errors.Is(err, fs.ErrInvalid):
		return err
	case strings.HasSuffix(text, "unexpected sequence number"): // how a refusal of the whole connection arrives
		return fmt.Errorf("%w: the namenode refused the connection: if it needs Kerberos, set HADOOP_CONF_DIR to the cluster's configuration", fs.ErrPermission)
	}
	return fmt.Errorf("%w: %s", remote.ErrUnavailable, text)
}

func classifyException(thrown exception) error {
	class := thrown.Exception()
	class = class[strings.LastIndexAny(class, ".$")+1:]
	message, _, _ := strings.Cut(thrown.Message(), "\n") // a stack trace follows
	switch class {
	case "FileNotFoundException", "InvalidPathException", "ParentNotDirectoryException":
		return fmt.Errorf("%w: %s", fs.ErrNotExist, message)
	case "AccessControlException", "AuthorizationException":
		return fmt.Errorf("%w: %s", fs.ErrPermission, message)
	case "RetriableException", "StandbyException", "SafeModeException", "ObserverRetryOnActiveException", "NotReplicatedYetException":
		return fmt.Errorf("%w: %s", remote.ErrUnavailable, message)
	}
	return fmt.Errorf("%s: %s", class, message)
}

// recovered turns a panic into an error: the libraries trust the lengths that they read.
func recovered[T any](work func() (T, error)) (result T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("malformed data: %v", cause)
		}
	}()
	return work()
}
