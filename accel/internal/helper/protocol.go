// Package helper runs the CUDA driver in a child process.
//
// A fault in the driver's C code would end the mount, and some of its errors
// last until the process exits. So the daemon only ever holds descriptors: it
// passes the helper files to read, and gets a file of device memory back.
package helper

// ChunkBytes is the size of a pinned buffer, and so the most that one chunk may span.
const ChunkBytes = 8 << 20

// The helper finds its socket here.
const socketDescriptor = 3

// Op is what a request asks for.
type Op string

// The operations. Allocate and Import begin a transfer, and Export and Drop end one.
const (
	Describe Op = "describe"
	Allocate Op = "allocate"
	Import   Op = "import"  // with the file that Export gave
	Write    Op = "write"   // with the files that its ranges name
	Compare  Op = "compare" // likewise
	Export   Op = "export"
	Drop     Op = "drop"
)

// Request is one call of the helper. Both sides are the same binary.
type Request struct {
	Op       Op
	Device   [16]byte
	Size     int64
	Transfer int
	Ranges   []Range
}

// Range says that Length bytes at Offset in one of a request's files belong At
// a place in device memory.
type Range struct {
	File               int
	Offset, Length, At int64
}

// Reply answers a request.
type Reply struct {
	Error string
	// Broken says that the driver cannot be trusted again in this process.
	Broken bool
	// Full says that the device has only Available bytes free.
	Full      bool
	Available int64
	// Differs says that a comparison found other bytes.
	Differs bool

	Transfer            int
	Memory, Granularity int64
}
