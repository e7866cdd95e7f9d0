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
	// ErrImpossible means that a name asks for a view that cannot exist. Such an error
	// also matches fs.ErrNotExist, but its reason should be shown to the user.
	ErrImpossible = errors.New("impossible view")
	// ErrUnreadable means that something exists but could not be read. Such an error
	// also matches its cause, and the cause decides the errno.
	ErrUnreadable = errors.New("unreadable")
)

// errorWithKinds makes an error match more sentinels in errors.Is, without changing
// its message.
type errorWithKinds struct {
	error
	kinds []error
}

func (m errorWithKinds) Unwrap() []error { return append([]error{m.error}, m.kinds...) }

func impossible(subject string, reason error) error {
	return errorWithKinds{fmt.Errorf("%s: %w", subject, reason), []error{ErrImpossible, fs.ErrNotExist}}
}

// unreadable adds ErrUnreadable to err, unless err is nil or fs.ErrNotExist.
func unreadable(err error) error {
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errorWithKinds{err, []error{ErrUnreadable}}
}

func notFound(subject string) error { return fmt.Errorf("%s: %w", subject, fs.ErrNotExist) }

// ID identifies a node. A directory keeps its ID while it exists. A file gets a new ID
// whenever its bytes may have changed.
type ID [16]byte

// Child returns the ID of one version of an entry in the directory id.
func (id ID) Child(name, version string) ID {
	var buffer [256]byte
	sum := sha256.Sum256(append(append(append(append(buffer[:0], id[:]...), name...), 0), version...))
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
	// Serial, if not 0, is the inode number to show. A file keeps it when it is published,
	// although its ID changes.
	Serial uint64
	// Writable is true for the source's own entries in a tree that has a spool. Mode is
	// set only for those, and only if the store keeps permissions.
	Mode     fs.FileMode
	Writable bool
	Kind     Kind
	// Volatile is true for a file whose content may change at each open, even though
	// its ID stays the same. Its Size is only a hint.
	Volatile bool
}

// Stat returns a. Any type that embeds Attr therefore implements Node.
func (a Attr) Stat() Attr { return a }

// Node is a Dir, a File or a Link. A Dir may be stored for a long time. A File should
// not be, because it may keep its container's whole index in memory.
type Node interface{ Stat() Attr }

// Dir is a directory. It is not tied to one version: Lookup and List show the source
// as it changes.
type Dir interface {
	Node
	Lookup(ctx context.Context, name string) (Node, error)
	List(ctx context.Context) (Listing, error)
}

// File is one version of a file.
type File interface {
	Node
	// Open fails with remote.ErrChanged if that version no longer exists. The caller
	// must close the handle.
	Open(ctx context.Context) (*Handle, error)
}

// Link is a symbolic link.
type Link struct {
	Attr
	Target string
}

// Listing is a directory's entries at one moment. At may build an entry on demand, so
// a listing can keep its container's index in memory.
type Listing struct {
	Len int
	At  func(i int) Entry
}

// Entry is one name in a listing.
type Entry struct {
	Name string
	// Node is nil if finding its attributes needs a read, or has failed. Use Lookup to
	// get it.
	Node Node
}

func listingOf(entries []Entry) Listing {
	return Listing{len(entries), func(i int) Entry { return entries[i] }}
}

// Handle is one version of a file, open for reading until Close.
type Handle struct {
	extent.Extent
	// Ahead is the read-ahead window. A caller that reads piece by piece reports each
	// read to it.
	Ahead *readahead.Window
	// Cached is true for a plain remote file that was probably all in the cache when it
	// was opened.
	Cached bool
	// Backing, if not nil, is a local file with exactly the same bytes. It is open
	// until Close, and the caller must not close it.
	Backing *os.File
	// Close releases the handle's files. Loans that were already taken stay valid.
	Close func()
}

func newHandle(content extent.Extent, release func()) *Handle {
	return &Handle{Extent: content, Ahead: readahead.NewWindow(content), Close: release}
}

// generatedFile is a file whose bytes are generated in memory at each open.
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
