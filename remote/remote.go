// Package remote defines the interface of a store, which is a place that holds
// files.
//
// The packages local, s3 and hdfs each implement it. A store makes one attempt at
// each call, and its error says whether another attempt could succeed. Package
// retry wraps a store and makes those further attempts. Every store must pass the
// tests in internal/testkit/storetest.
package remote

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"
)

// Where one applies, a store's error wraps one of these, or fs.ErrNotExist,
// fs.ErrPermission or fs.ErrExist. No error message contains a credential.
var (
	// ErrChanged means that the version asked for was replaced or deleted.
	ErrChanged = errors.New("replaced or deleted since it was opened")
	// ErrUnavailable means that the store did not answer, but may answer later.
	ErrUnavailable = errors.New("store unavailable")
	// ErrArchived means that a file is listed, but cannot be read until it is restored.
	ErrArchived = errors.New("archived, so restore it first")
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
	// Mode holds the permission bits. It is 0 in a store that keeps none.
	Mode fs.FileMode
	// Version changes whenever a file's bytes may have changed. Stat and List give
	// the same value.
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
	// Read streams n bytes at off, a range that must lie within the file. Every byte
	// that it delivers is checked and belongs to file.Version, even if an error
	// follows. A stream that ends early fails with an error other than io.EOF. ctx
	// applies until the stream is closed, and the caller must close it.
	Read(ctx context.Context, file Info, off, n int64) (io.ReadCloser, error)
	// Create starts a file of about size bytes. Unless replace is set, an existing
	// file gives fs.ErrExist, from Create if possible and otherwise from Commit. ctx
	// also applies to the Writer's Write and Commit.
	Create(ctx context.Context, path string, size int64, replace bool) (Writer, error)
	Close() error
}

// Writer is a new file, which is invisible until it is committed. It is not safe
// for concurrent use. Call Abort unless Commit has succeeded; deferring it is the
// simplest way.
type Writer interface {
	io.Writer
	// Commit publishes the whole file durably, or nothing.
	Commit() error
	// Abort removes all traces of an unpublished file, even when Create's
	// context has ended. After a successful Commit it does nothing.
	Abort() error
}
