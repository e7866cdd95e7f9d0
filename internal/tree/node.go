package tree

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"ndfs/internal/extent"
	"ndfs/internal/readahead"
)

// The kinds of failure that the tree adds to those of stores and formats.
var (
	// ErrImpossible marks a name that asks for a view that cannot exist. It is
	// also an fs.ErrNotExist, but one with a reason that is worth showing.
	ErrImpossible = errors.New("impossible view")
	// ErrUnreadable marks the failure to read what is known to exist. The error
	// keeps the kind of its cause, and that kind decides the errno.
	ErrUnreadable = errors.New("unreadable")
)

// marked adds kinds to an error and leaves its message alone.
type marked struct {
	error
	kinds []error
}

func (m marked) Unwrap() []error { return append([]error{m.error}, m.kinds...) }

func impossible(subject string, reason error) error {
	return marked{fmt.Errorf("%s: %w", subject, reason), []error{ErrImpossible, fs.ErrNotExist}}
}

// unreadable adds ErrUnreadable to any error but that of a missing file.
func unreadable(err error) error {
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return marked{err, []error{ErrUnreadable}}
}

func notFound(subject string) error { return fmt.Errorf("%s: %w", subject, fs.ErrNotExist) }

// ID tells nodes apart. A directory keeps its ID while it exists; a file gets a
// new one whenever its bytes may differ.
type ID [16]byte

// Child derives the ID of an entry.
func (id ID) Child(name, version string) ID {
	var room [256]byte
	sum := sha256.Sum256(append(append(append(append(room[:0], id[:]...), name...), 0), version...))
	return ID(sum[:])
}

// Kind is a node's type.
type Kind uint8

// The kinds.
const (
	KindFile Kind = iota
	KindDir
	KindLink
)

// Attr describes a node.
type Attr struct {
	ID      ID
	ModTime time.Time
	Size    int64
	Kind    Kind
	// Volatile marks a file that differs at each open, whatever its ID and Size.
	Volatile bool
}

// Stat makes an embedded Attr a Node.
func (a Attr) Stat() Attr { return a }

// Node is a Dir, a File or a Link. Only a Dir is meant to be kept: a File may
// hold on to its container's whole index.
type Node interface{ Stat() Attr }

// Dir is a directory. Its answers follow its source as that changes.
type Dir interface {
	Node
	Lookup(ctx context.Context, name string) (Node, error)
	List(ctx context.Context) (Listing, error)
}

// File is one version of a file.
type File interface {
	Node
	// Open fails with remote.ErrChanged if that version has gone.
	Open(ctx context.Context) (*Handle, error)
}

// Link is a symbolic link.
type Link struct {
	Attr
	Target string
}

// Listing is a directory's entries at one moment, each made when it is wanted.
type Listing struct {
	Len int
	At  func(i int) Entry
}

// Entry is a listed name.
type Entry struct {
	Name string
	// Node is nil for a file that would take a read to describe. Lookup does that.
	Node Node
}

func listingOf(entries []Entry) Listing {
	return Listing{len(entries), func(i int) Entry { return entries[i] }}
}

// Handle is an open file.
type Handle struct {
	extent.Extent
	// Ahead is told of reads that come one by one.
	Ahead *readahead.Window
	// Cached is set for a plain remote file that the cache seems to hold whole.
	Cached bool
	// Backing, if set, is a local file that has the same bytes and no others.
	Backing *os.File
	// Close releases what the handle holds. Loans stay valid.
	Close func()
}

func newHandle(content extent.Extent, release func()) *Handle {
	return &Handle{Extent: content, Ahead: readahead.NewWindow(content), Close: release}
}

// generatedFile is a file whose bytes are made, in memory, when it is opened.
type generatedFile struct {
	Attr
	content func() ([]byte, error)
}

func (f generatedFile) Open(context.Context) (*Handle, error) {
	content, err := f.content()
	if err != nil {
		return nil, err
	}
	return newHandle(extent.Bytes(content), func() {}), nil
}
