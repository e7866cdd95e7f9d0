package gguf

import (
	"io"

	"ndfs/format/internal/bounds"
)

const (
	// stepBytes keeps each read short, so that none waits for bytes past the header.
	stepBytes = 64 << 10
	// A usual tokenizer takes this much for each token, over all its arrays.
	minTokenBytes, maxTokenBytes = 16, 64
	// Between those, a guess at the header's length is this share of the file.
	guessShare = 100
)

// readAhead announces a header that does not give its length: as much again as
// has been read, and more on reaching a vocabulary, which takes megabytes.
type readAhead struct {
	file            io.ReaderAt
	size, announced int64
}

func (r *readAhead) ReadAt(p []byte, off int64) (int, error) {
	end := off + int64(len(p))
	r.announce(off, 2*end)
	return r.file.ReadAt(p, off)
}

// longArray notes that an array of many items starts at off.
func (r *readAhead) longArray(off, items int64) {
	r.announce(off, off+min(max(r.size/guessShare, items*minTokenBytes), items*maxTokenBytes))
}

func (r *readAhead) announce(from, to int64) {
	if to = min(to, r.size); to > r.announced {
		from = max(from, r.announced)
		bounds.WillNeed(r.file, from, to-from)
		r.announced = to
	}
}
