// Package helper runs the CUDA driver in a child process.
//
// A crash in the driver's C code would end the mount, and some of the driver's
// errors last until the process exits. So the daemon holds only descriptors. It
// passes the helper files to read, and gets back a file for the device memory.
package helper

// ChunkBytes is the size of a pinned buffer, and so the most that one chunk may span.
const ChunkBytes = 8 << 20

// socketDescriptor is the helper's end of the socket, the first of cmd.ExtraFiles.
const socketDescriptor = 3

// Op is what a request asks for.
type Op string

// The operations. Allocate and Import begin a transfer, and Export and Drop end one.
// Describe takes nothing of the device's memory.
const (
	Describe Op = "describe"
	Allocate Op = "allocate"
	Import   Op = "import"  // with the file that Export gave
	Write    Op = "write"   // with the files that its ranges name
	Compare  Op = "compare" // likewise
	Export   Op = "export"
	Drop     Op = "drop"
)

// Request is one call of the helper. Both sides are the same binary, so the
// protocol needs no version.
type Request struct {
	Op       Op
	Device   [16]byte
	Size     int64
	Transfer int
	Ranges   []Range
}

// Range says that Length bytes at Offset in one of a request's files go to offset
// At in device memory. File is an index into those files.
type Range struct {
	File               int
	Offset, Length, At int64
}

// Reply answers a request.
type Reply struct {
	Error string
	// Broken says that the driver may be unusable, so the helper must be restarted.
	Broken bool
	// Full says that the device has only Available bytes free.
	Full      bool
	Available int64
	// Differs says that Compare found a difference.
	Differs bool

	Transfer            int
	Memory, Granularity int64
}
