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

// classifiedError marks an error that already has its final form, so that classify
// returns it unchanged.
type classifiedError struct{ error }

func (e classifiedError) Unwrap() error { return e.error }

// exception is a Java exception that the namenode threw.
type exception interface {
	error
	hdfs.Error
}

var (
	errNotDir  = classifiedError{syscall.ENOTDIR}
	errChanged = classifiedError{remote.ErrChanged}
	// The library would misread each stripe of such a file as a whole replica.
	errErasureCoded = classifiedError{fmt.Errorf("%w: the file is erasure-coded; use a replicated folder", errors.ErrUnsupported)}
)

// classify converts an error of the HDFS library to one that follows the
// remote.Store contract. Most of the library's errors are only text, so an unknown
// one is treated as remote.ErrUnavailable.
func classify(err error, user string) error {
	if known, ok := errors.AsType[classifiedError](err); ok || err == nil {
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
	case strings.HasSuffix(text, "unexpected sequence number"): // the library's error for a rejected connection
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
	case "DSQuotaExceededException", "NSQuotaExceededException", "QuotaByStorageTypeExceededException":
		return fmt.Errorf("%w: %s", syscall.EDQUOT, message)
	case "RetriableException", "StandbyException", "SafeModeException", "ObserverRetryOnActiveException", "NotReplicatedYetException":
		return fmt.Errorf("%w: %s", remote.ErrUnavailable, message)
	}
	return fmt.Errorf("%s: %s", class, message)
}

// recoverAsError turns a panic in work into an error. The HDFS and Kerberos
// libraries do not check the lengths that they read, so bad data can make them
// panic.
func recoverAsError[T any](work func() (T, error)) (result T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("malformed data: %v", cause)
		}
	}()
	return work()
}
