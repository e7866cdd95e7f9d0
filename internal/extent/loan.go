package extent

import (
	"errors"
	"runtime/debug"
	"sync"
)

// errFault reports that borrowed memory could not be read.
var errFault = errors.New("a mapped file could not be read: it was truncated, or its disk failed")

// Loan is memory borrowed from sources. The zero value is ready to use.
type Loan struct {
	pieces  [][]byte
	returns []func() error
}

// Add appends memory that stays valid until the loan is returned.
func (l *Loan) Add(piece []byte) { l.pieces = append(l.pieces, piece) }

// OnReturn arranges for done to run when the loan is returned. An error from it
// says that the bytes lent may have been wrong.
func (l *Loan) OnReturn(done func() error) { l.returns = append(l.returns, done) }

// Pieces returns the memory, for handing to the kernel. It may be a mapping
// that faults when Go code touches it; Extent.Visit guards against that.
func (l *Loan) Pieces() [][]byte { return l.pieces }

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

func (l *Loan) each(use func([]byte) error) (err error) {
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
	for _, piece := range l.pieces {
		if err := use(piece); err != nil {
			return err
		}
	}
	return nil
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
