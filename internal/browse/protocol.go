package browse

import (
	"bufio"
	"encoding/gob"
	"errors"
	"io"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/internal/wire"
)

// Revision names the messages in this file, and the structs that they carry. A
// daemon gives it in its status, and a client uses Remote only with its own
// revision. Raise it with any change that an older peer would misread.
const Revision = 2

// After the request wire.OpBrowse, the client makes calls, and the daemon answers
// each one. A connection opens at most one file or checkpoint, and closing the
// connection closes that.
const (
	opStat     = "stat"      // Path; the result is a sentEntry
	opList     = "list"      // Path; the result is a []sentEntry
	opOpenFile = "open_file" // Path; the result is an opened, and the buffer comes with it
	opOpen     = "open"      // the same, for a checkpoint
	opLayOut   = "lay_out"   // the result is a layout, and its files come with it
	opView     = "view"      // Item; the result is an array
	opRead     = "read"      // Item, Offset, Length and Slot; the daemon fills that slot of the buffer
	opWillNeed = "will_need" // Item, Offset and Length; it has no answer
	opAdd      = "add"       // Path, to prefetch; the answer has the totals so far
	opVerify   = "verify"    // starts the job unless it is running, and waits for it a short time
	opPrefetch = "prefetch"  // the same
	opStop     = "stop"      // cancels the job, and waits until it has ended
)

const (
	// The bytes of reads pass through one memfd, the buffer. It has a slot for
	// each read that may be under way, which bounds the daemon's memory and
	// goroutines for one client. Its pages are used again and again, and that is
	// much faster than new pages for each read.
	slots     = 16
	slotBytes = 1 << 20
	// progressInterval is how long a call waits for a job before it reports progress.
	progressInterval = 100 * time.Millisecond
)

type call struct {
	Op string
	// Path starts at the root of the tree. Name is how the user wrote it.
	Path, Name     []byte `json:",omitempty"`
	Item           item
	Offset, Length int64
	Slot           int
}

// item names the elements of a tensor after some operations, which are joined with
// "@". For an open file it is the zero value.
type item struct {
	Position int
	Ops      string
}

type answer struct {
	wire.Failure
	Files int
	// Bytes is the size of a prefetch, or the progress of a job.
	Bytes int64
	// Running is true until a job has ended.
	Running bool
}

type sentEntry struct {
	Name, Kind string
	Size       int64
	Failure    wire.Failure
}

func sendEntry(e Entry) sentEntry { return sentEntry{e.Name, e.Kind, e.Size, wire.FailureOf(e.Err)} }

func (e sentEntry) entry() Entry { return Entry{e.Name, e.Kind, e.Size, e.Failure.Err()} }

// opened describes an open file or checkpoint.
type opened struct {
	Size    int64
	Summary Summary
	// Local is true if the source needs no fetching, so opWillNeed would be wasted.
	Local bool
	// HoldsRecords is needed because gob drops a pointer to 0.
	HoldsRecords bool
	// Sparse is by position.
	Sparse map[int]sparseTensor
	// Losses is that of a File.
	Losses []string
}

// sparseTensor is a format.Sparse without its spans.
type sparseTensor struct {
	Layout string
	// Parts are in the order of sparseParts.
	Parts []array
}

// sparseParts are the operations that give the parts of a sparse tensor.
var sparseParts = []string{"values", "indices", "indptr"}

// array has its type by name, since the numbers of types differ between releases.
type array struct {
	DType string
	Shape []int64
}

// writeResult encodes a result into a memfd. A message could not hold the index of
// millions of tensors, and JSON could not hold a name that is not UTF-8.
func writeResult(result any) (*os.File, error) {
	file, err := newMemfd()
	if err != nil {
		return nil, err
	}
	if err := gob.NewEncoder(file).Encode(result); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func readResult(file *os.File, result any) error {
	return gob.NewDecoder(bufio.NewReader(io.NewSectionReader(file, 0, math.MaxInt64))).Decode(result)
}

func newMemfd() (*os.File, error) {
	fd, err := unix.MemfdCreate("ndfs", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), "a memfd"), nil
}
