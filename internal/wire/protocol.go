// Package wire is the protocol of the daemon's Unix socket, and its client in Go.
//
// The protocol is private to ndfs. python/ndfs/_daemon.py is another client, and
// package control is the server. A connection carries one request, in the frames
// of package fdconn. The daemon answers with events, and an event with an error
// is always the last:
//
//	load     a listing; calls to copy ranges of the files that are passed, which
//	         the client answers once it has copied them; done
//	share    files to map; then as load, for the tensors that are not in them
//	choose   a call with a listing, which the client answers with a Choice; then as
//	         load, for the views that it chose
//	attach   a listing, with the GPU allocation, which stays on the device for as
//	         long as the connection is open
//	records  a call with Records, a buffer, and the file itself if it is local; the client
//	         answers each call with a Wanted, and gets the places of the first one or more
//	         of those things, the last of them with the next call
//	stage    progress; done, with the copy
//	unstage  done, with the copies that matched
//	status   done, with the daemon's status
//	browse   done; the connection then carries the calls of package browse
//
// Closing the connection cancels the request. No request changes the source. Each sees
// every change of the source that was complete when the connection was made.
package wire

import (
	"encoding/json"
	"errors"
	"io/fs"
	"strings"

	"ndfs/format"
	"ndfs/internal/errkind"
	"ndfs/internal/text"
)

// Version changes whenever an old peer would misread a message.
const Version = 1

// The operations.
const (
	OpLoad    = "load"
	OpShare   = "share"
	OpChoose  = "choose"
	OpAttach  = "attach"
	OpRecords = "records"
	OpStage   = "stage"
	OpUnstage = "unstage"
	OpStatus  = "status"
	OpBrowse  = "browse"
)

// Greeting is what a private daemon sends to its parent, once it accepts connections.
type Greeting struct {
	// Variables start the names of those in the environment that the daemon obeys.
	// When one changes, the parent starts another daemon.
	Variables []string `json:"variables"`
}

// Request is the first message of a connection. Here and in events, paths and
// stored names are bytes, because a JSON string holds only valid UTF-8.
type Request struct {
	Version int    `json:"version"`
	Op      string `json:"op"`
	// Path starts at the root of the tree. For a private daemon it is absolute, or a URL.
	Path []byte `json:"path"`
	// Names is null for all tensors.
	Names []string `json:"names"`
	// Device is the UUID of a GPU.
	Device string `json:"device,omitempty"`
	Verify bool   `json:"verify"`
	// Strings is true if the client can use arrays of strings. Otherwise they are skipped.
	Strings bool `json:"strings,omitempty"`
	// Nested asks for the listing's Structure.
	Nested bool `json:"nested,omitempty"`
}

// Failure is an error in a message. The zero value means no error.
type Failure struct {
	// Message is escaped, and has a line for each error if there are several.
	Message string `json:"error,omitempty"`
	// Kind and Errno come from package errkind.
	Kind  string `json:"kind,omitempty"`
	Errno int    `json:"errno,omitempty"`
	// Missing is for clients that are older than Kind.
	Missing bool `json:"missing,omitempty"`
}

// FailureOf encodes an error, which may be nil.
func FailureOf(err error) Failure {
	if err == nil {
		return Failure{}
	}
	kind := errkind.Of(err)
	return Failure{strings.Join(text.ErrorLines(err), "\n"), kind.Name, int(kind.Errno), errors.Is(err, fs.ErrNotExist)}
}

// Err decodes the error. It has the message and the kind of the original.
func (f Failure) Err() error {
	if f.Message == "" {
		return nil
	}
	return errkind.Restore(f.Message, f.Kind)
}

// Event is a message from the daemon.
type Event struct {
	Failure
	// Map has, for each file that is passed, the start and end of the part to map.
	Map     [][2]int64 `json:"map,omitempty"`
	Listing *Listing   `json:"listing,omitempty"`
	// Copy has four numbers for each range: which of the passed files holds it,
	// its offset there, its length, and its offset in the packing.
	Copy    [][4]int64 `json:"copy,omitempty"`
	Records *Records   `json:"records,omitempty"`
	// Places has three numbers for each thing that is now in the buffer: its place among
	// those wanted, its offset and its length.
	Places   [][3]int64 `json:"places,omitempty"`
	Progress *Progress  `json:"progress,omitempty"`
	Done     bool       `json:"done,omitempty"`
	Staged   []Staged   `json:"staged,omitempty"`
	Status   []byte     `json:"status,omitempty"`
}

// Listing describes the tensors that a request gets.
type Listing struct {
	Named   bool     `json:"named"`
	Tensors []Tensor `json:"tensors"`
	// Skipped and Warnings are as in index.json, and may be null.
	// A daemon that is older than them sends neither key.
	Skipped  []format.Skipped `json:"skipped"`
	Warnings []format.Warning `json:"warnings"`
	// Structure is the content of structure.json.
	Structure json.RawMessage `json:"structure,omitempty"`
	// Bytes is the size of a GPU allocation.
	Bytes int64 `json:"bytes,omitempty"`
}

// Tensor says what a tensor is, and where the client finds its elements.
type Tensor struct {
	Name  []byte  `json:"name"`
	DType string  `json:"dtype"`
	Shape []int64 `json:"shape"`
	// Spec is its stem with any operations, if the request had names.
	Spec string `json:"spec,omitempty"`
	// Unshared is why share must copy it, unless a slice or a cast is the cause.
	Unshared string `json:"unshared,omitempty"`
	// SameAs is the position of an earlier tensor with the same elements.
	SameAs *int `json:"same_as,omitempty"`
	// At is an offset in a mapping if Mapping names one, and else in the packing.
	Mapping *int    `json:"mapping,omitempty"`
	At      int64   `json:"at"`
	Strides []int64 `json:"strides,omitempty"`
	// Quantization is the scheme, if the elements are integers that stand for real numbers.
	Quantization string `json:"quantization,omitempty"`
	// Strings is true if the elements are characters, and the last axis runs along a string.
	Strings bool `json:"strings,omitempty"`
	// PackedShape counts the elements, if Shape counts the bytes that they are packed into.
	PackedShape []int64 `json:"packed_shape,omitzero"`
}

// The values of Tensor.Unshared.
const (
	Unaligned = "unaligned"
	Encoded   = "encoded"
	NoRoom    = "no_room"
)

// Choice is the views that a client wants of the tensors in a listing.
type Choice struct {
	Views []struct {
		// Tensor is a position in the listing.
		Tensor int `json:"tensor"`
		// Ops are slices and casts, each without its "@".
		Ops []string `json:"ops"`
	} `json:"views"`
}

// Records describes one version of a RecordIO file.
type Records struct {
	Version string `json:"version"`
	Count   int    `json:"count"`
	// Size and Modified, in nanoseconds, let a client that reads a local file see a rewrite.
	Size     int64 `json:"size"`
	Modified int64 `json:"modified"`
}

// Wanted is the records at some positions, or else a table.
type Wanted struct {
	Positions []int  `json:"positions"`
	Table     string `json:"table"`
}

// The tables: the file keys.npy, and each record's offset as a native 64-bit number.
const (
	TableKeys    = "keys"
	TableOffsets = "offsets"
)

// Progress counts the bytes of an upload, or of the comparison after it.
type Progress struct {
	Verifying bool  `json:"verifying"`
	Done      int64 `json:"done"`
	Total     int64 `json:"total"`
}

// Staged describes one copy of some tensors on a GPU.
type Staged struct {
	Path    string `json:"path"`
	Device  string `json:"device"`
	Tensors int    `json:"tensors"`
	Bytes   int64  `json:"bytes"`
	// Jobs counts the attachments. One process may have several.
	Jobs int `json:"jobs"`
	// Held is true from stage until unstage. Any other copy may be evicted when idle.
	Held  bool `json:"held"`
	Ready bool `json:"ready"`
}
