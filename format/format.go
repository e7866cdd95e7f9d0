// Package format describes where the tensors of a container lie.
//
// Each package beneath it parses one file format. A parser takes an
// io.ReaderAt and a size, reads headers only, and returns a Container whose
// spans it has validated, so that later reads need no checks. A Container is
// plain data: it is never changed once returned, and survives encoding/gob.
package format

import (
	"encoding/json"
	"errors"
)

// The kinds of refusal. A parser's error wraps one of them, or else the error
// of the reader that it was given.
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

// LoneName is the name of the only array of a format that stores no name.
const LoneName = "data"

// Container is the index of a file of tensors.
type Container struct {
	Format string
	// Named is false when the parser made the names up: positions, or LoneName.
	Named   bool
	Tensors []Tensor
	// Metadata is a JSON object, or empty.
	Metadata json.RawMessage
	Skipped  []Skipped
	// Members are the parts of an archive that spans refer to.
	Members []Member
}

// Skipped names an entry of a sound container that cannot be served.
type Skipped struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Span is a range of stored bytes.
type Span struct {
	// File is the position of the file within a shard set. Parsers leave it 0.
	File int32
	// Member counts from 1 into Container.Members, and Offset is then within
	// that member's decoded bytes. With 0, Offset is within the file.
	Member         int32
	Offset, Length int64
}

// Prefetcher is implemented by readers whose reads are slow enough to be worth
// announcing. WillNeed returns at once; a range past the end is clipped.
type Prefetcher interface {
	WillNeed(off, n int64)
}
