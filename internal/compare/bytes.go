package compare

import (
	"bytes"
	"cmp"
	"context"

	"ndfs/internal/extent"
	"ndfs/mmapio"
)

// hugePage is the most that the kernel maps at one fault.
const hugePage = 2 << 20

// borrow passes the bytes of a step to use, and copies them only if they lie in several pieces.
func (d *side) borrow(ctx context.Context, e Elements, s step, use func([]byte) error) (err error) {
	var loan extent.Loan
	defer func() { err = cmp.Or(loan.Return(), err) }() // a source that changed is the cause of all else
	if err := e.Data.Lend(ctx, &loan, s.first*e.DType.Size(), s.count*e.DType.Size()); err != nil {
		return err
	}
	defer dropPages(&loan)
	return extent.CatchFault(func() error {
		pieces := loan.Pieces()
		if len(pieces) == 1 {
			return use(pieces[0])
		}
		d.joined = d.joined[:0]
		for _, piece := range pieces {
			d.joined = append(d.joined, piece...)
		}
		return use(d.joined)
	})
}

// dropPages keeps mapped files from adding up as resident memory. It also spares the process
// from unmapping them all on one thread at its end. Of many small pieces, only those that
// reach another huge page pay for a system call.
func dropPages(loan *extent.Loan) {
	for i, place := range loan.Places() {
		n := int64(len(loan.Pieces()[i]))
		first, last := place.Offset/hugePage, (place.Offset+n)/hugePage
		if mapping, ok := place.File.(*mmapio.Mapping); ok && (first < last || n >= hugePage/8) {
			mapping.DropPages(first*hugePage, (last+1-first)*hugePage)
		}
	}
}

// equal is bytes.Equal for memory that is in no cache. A processor's prefetcher stops at the
// end of each page, so it keeps more reads under way if several places are read in turns.
func equal(a, b []byte) bool {
	const places, turnBytes = 4, 512
	part := len(a) / (places * turnBytes) * turnBytes
	for off := 0; off < part; off += turnBytes {
		for at := off; at < places*part; at += part {
			if !bytes.Equal(a[at:at+turnBytes], b[at:at+turnBytes]) {
				return false
			}
		}
	}
	return bytes.Equal(a[places*part:], b[places*part:])
}
