package extent

import (
	"errors"
	"os"
	"runtime/debug"
	"sync"
)

// errFault reports that borrowed memory could not be read.
var errFault = errors.New("a mapped file could not be read: it was truncated, or its disk failed")

// Loan is memory borrowed from sources. The zero value is ready to use.
type Loan struct {
	pieces [][]byte
	// places has an element for each piece.
	places  []Place
	returns []func() error
}

// Place is where a piece of memory also lies in a file, for as long as it is lent.
// Another process can copy it from there. File is nil if there is no such place.
type Place struct {
	File   MappedFile
	Offset int64
}

// MappedFile is a file that this process has mapped. Values must be comparable.
type MappedFile interface {
	// Reopen opens the file read-only. The caller closes it.
	Reopen() (*os.File, error)
}

// Add appends memory that stays valid until the loan is returned.
func (l *Loan) Add(piece []byte) { l.AddMapped(piece, nil, 0) }

// AddMapped is Add for memory that maps a file from the offset off.
func (l *Loan) AddMapped(piece []byte, file MappedFile, off int64) {
	l.pieces, l.places = append(l.pieces, piece), append(l.places, Place{file, off})
}

// OnReturn arranges for done to run when the loan is returned. An error from it
// says that the bytes lent may have been wrong.
func (l *Loan) OnReturn(done func() error) { l.returns = append(l.returns, done) }

// Pieces returns the memory, for handing to the kernel. It may be a mapping
// that faults when Go code touches it; Extent.Visit guards against that.
func (l *Loan) Pieces() [][]byte { return l.pieces }

// Places returns the place of each of the Pieces.
func (l *Loan) Places() []Place { return l.places }

// Return gives the memory back, and reports whether it was right throughout.
func (l *Loan) Return() error {
	var first error
	for _, done := range l.returns {
		if err := done(); first == nil {
			first = err
		}
	}
	*l = Loan{}
	return first
}

func (l *Loan) each(use func([]byte) error) error {
	return CatchFault(func() error {
		for _, piece := range l.pieces {
			if err := use(piece); err != nil {
				return err
			}
		}
		return nil
	})
}

// CatchFault runs work, which touches a mapped file. If the file was truncated or
// its disk fails, that gives an error instead of ending the process.
func CatchFault(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = errFault
		default:
			panic(cause)
		}
	}()
	return work()
}

var buffers = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// Buffer adds n bytes of scratch memory to the loan, for the caller to fill.
func (l *Loan) Buffer(n int64) []byte {
	var buffer []byte
	if n > chunkBytes || n < chunkBytes/256 {
		buffer = make([]byte, n)
	} else {
		pooled := buffers.Get().(*[chunkBytes]byte)
		l.OnReturn(func() error {
			buffers.Put(pooled)
			return nil
		})
		buffer = pooled[:n]
	}
	l.Add(buffer)
	return buffer
}
