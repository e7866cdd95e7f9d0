// Package control is the daemon's Unix socket, through which jobs get
// descriptors and offsets, and commands stage tensors on a GPU.
//
// The protocol is private, and python/ndfs/_daemon.py is its other half. A
// connection carries one request in the frames of package fdconn. The daemon
// answers with events, of which one with an error is always the last:
//
//	load     a listing; calls to copy ranges of the files passed, each
//	         acknowledged once it is copied; done
//	share    files to map; then as load, for the tensors that are not in them
//	attach   a listing, with the GPU allocation. The open connection is the lease.
//	stage    progress; done, with the copy
//	unstage  done, with the copies that matched
//	status   done, with the daemon's status
//
// Closing the connection abandons the request. No request writes anything.
package control

import "ndfs/accel"

// protocolVersion changes whenever an old peer would misread a message.
const protocolVersion = 1

const (
	opLoad    = "load"
	opShare   = "share"
	opAttach  = "attach"
	opStage   = "stage"
	opUnstage = "unstage"
	opStatus  = "status"
)

// Paths and tensor names are bytes, since a JSON string cannot hold them all.
type request struct {
	Version int    `json:"version"`
	Op      string `json:"op"`
	// Path starts at the root of the tree.
	Path []byte `json:"path"`
	// Names is null for all tensors.
	Names  []string    `json:"names"`
	Device *accel.UUID `json:"device"`
	Verify bool        `json:"verify"`
}

type event struct {
	Error   string `json:"error,omitempty"`
	Missing bool   `json:"missing,omitempty"` // the error is that something does not exist
	// Map has the start and end of what to map of each file passed.
	Map     [][2]int64 `json:"map,omitempty"`
	Listing *listing   `json:"listing,omitempty"`
	// Copy has, for each range: which file passed, offset in it, length, place in the packing.
	Copy     [][4]int64 `json:"copy,omitempty"`
	Progress *Progress  `json:"progress,omitempty"`
	Done     bool       `json:"done,omitempty"`
	Staged   []Staged   `json:"staged,omitempty"`
	Status   []byte     `json:"status,omitempty"`
}

type listing struct {
	Named   bool    `json:"named"`
	Tensors []entry `json:"tensors"`
	// Bytes is the size of a GPU allocation.
	Bytes int64 `json:"bytes,omitempty"`
}

type entry struct {
	Name  []byte  `json:"name"`
	DType string  `json:"dtype"`
	Shape []int64 `json:"shape"`
	// SameAs is the position of an earlier tensor with the same elements.
	SameAs *int `json:"same_as,omitempty"`
	// At is a place in a mapping if one is named, and otherwise in the packing.
	Mapping *int    `json:"mapping,omitempty"`
	At      int64   `json:"at"`
	Strides []int64 `json:"strides,omitempty"`
}

// Progress says how far an upload, or the comparison after it, has come.
type Progress struct {
	Verifying bool  `json:"verifying"`
	Done      int64 `json:"done"`
	Total     int64 `json:"total"`
}

// Staged describes one copy of some tensors on a GPU.
type Staged struct {
	Path    string     `json:"path"`
	Device  accel.UUID `json:"device"`
	Tensors int        `json:"tensors"`
	Bytes   int64      `json:"bytes"`
	// Jobs counts the attachments, of which one process may have several.
	Jobs int `json:"jobs"`
	// Held is true from stage until unstage. Any other copy may be evicted when idle.
	Held  bool `json:"held"`
	Ready bool `json:"ready"`
}
