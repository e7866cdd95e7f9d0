// Package remote defines what ndfs needs of a place that holds files.
//
// Each package beneath it is one kind of store. A store makes one attempt at
// each call and says whether another is worthwhile; package retry makes the
// further attempts. All must pass the suite in internal/testkit/storetest.
package remote

import (
	"context"
	"errors"
	"io"
	"time"
)

// A store's error wraps one of these where it applies, or fs.ErrNotExist,
// fs.ErrPermission or fs.ErrExist. No error holds a credential.
var (
	// ErrChanged means that the version asked for was replaced or deleted.
	ErrChanged = errors.New("replaced or deleted since it was opened")
	// ErrUnavailable means that the store did not answer, and may later.
	ErrUnavailable = errors.New("store unavailable")
)

// Kind says what a path names.
type Kind uint8

// The kinds. A link to a file is reported as that file.
const (
	File Kind = iota
	Dir
	Link
)

// Info describes one version of a file, or a directory or link.
type Info struct {
	// Path is absolute and clean within the store: "/" or "/a/b".
	Path    string
	Kind    Kind
	Size    int64
	ModTime time.Time
	// Version changes whenever a file's bytes may have. Stat and List agree on it.
	Version string
	// Target is where a Link points.
	Target string
}

// Store is a tree of files. Its methods are safe for concurrent use, and return
// soon after their context ends.
type Store interface {
	// URL returns a path as a user would write it.
	URL(path string) string
	Stat(ctx context.Context, path string) (Info, error)
	// List returns a directory's entries, sorted by name, each name once.
	List(ctx context.Context, dir string) ([]Info, error)
	// Read streams n bytes at off, a range within the file. Every byte that it
	// delivers is checked and of file.Version, even if an error follows; a
	// stream that ends early does so with an error other than io.EOF.
	Read(ctx context.Context, file Info, off, n int64) (io.ReadCloser, error)
	// Create starts a file of about size bytes. Unless replace is set, an
	// existing one gives fs.ErrExist, here if possible and else from Commit.
	Create(ctx context.Context, path string, size int64, replace bool) (Writer, error)
	Close() error
}

// Writer is a file that nobody sees until it is committed.
type Writer interface {
	io.Writer
	// Commit publishes the whole file durably, or nothing.
	Commit() error
	// Abort removes all traces of an unpublished file, even when Create's
	// context has ended. After a successful Commit it does nothing.
	Abort() error
}
