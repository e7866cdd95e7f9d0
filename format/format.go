// Package format describes where the tensors of a container are stored.
//
// Each package beneath it parses one file format. A parser takes an io.ReaderAt
// and a size, reads only headers, and returns a Container. The parser has
// validated every span, so later reads need no checks.
//
// A Container is plain data and holds no reference to the file. It never changes
// once it is returned, so goroutines may share it, and encoding/gob can store it.
package format

import (
	"encoding/json"
	"errors"
	"io"
)

// The reasons for which a parser rejects a file. A parser's error wraps one of
// them, or else the error of the reader that it was given.
var (
	ErrCorrupt     = errors.New("corrupt container")
	ErrUnsupported = errors.New("not supported")
	ErrLimit       = errors.New("over a limit")
)

// Limits on what a container may declare.
const (
	MaxTensors     = 10_000_000
	MaxRecords     = 100_000_000
	MaxRank        = 64
	MaxNameBytes   = 64 << 10
	MaxHeaderBytes = 256 << 20
	MaxNesting     = 200
)

// LoneName is the name of the tensor in a file that holds one array and no name.
const LoneName = "data"

// File is the input of a parser whose result may refer to other files.
type File struct {
	// Name is the file's name, without its folder.
	Name string
	io.ReaderAt
	Size int64
}

// Container is the index of a file of tensors.
type Container struct {
	Format string
	// Named is false if the file stores no names. The tensors are then named by
	// their positions, or LoneName.
	Named   bool
	Tensors []Tensor
	// Metadata is a JSON object, or empty.
	Metadata json.RawMessage
	// Structure is how the saved values were nested, as in .ndfs/structure.json. It is empty
	// for a format that has no nesting of its own.
	Structure json.RawMessage
	Skipped   []Skipped
	Warnings  []Warning
	// Files names the files of a container that has several, relative to the folder of
	// the one that was parsed. Span.File is a position in it. Nil means that one alone.
	Files []string
	// Members are the parts of an archive that spans refer to.
	Members []Member
}

// Skipped names an entry that ndfs cannot serve, in a container that is otherwise
// valid.
type Skipped struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
	// NoTensor is set if the entry is known to hold no tensor.
	NoTensor bool `json:"no_tensor,omitempty"`
}

// Warning names something that a reader might not expect, although no tensor of the
// checkpoint's state is lost by it.
type Warning struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Span is a range of stored bytes.
type Span struct {
	// File is the position of the file among a container's files. A parser of one
	// file leaves it 0.
	File int32
	// Member is 0 if Offset counts from the start of the file. Otherwise Offset
	// counts within the decoded bytes of Container.Members[Member-1].
	Member         int32
	Offset, Length int64
}

// Prefetcher is implemented by a reader whose reads are slow, such as one for a
// remote file. A parser calls WillNeed with a range that it expects to read soon,
// so that the reader can start to fetch it. WillNeed returns at once, and ignores
// any part of the range that is past the end of the file.
type Prefetcher interface {
	WillNeed(off, n int64)
}
