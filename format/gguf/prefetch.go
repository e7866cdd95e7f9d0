package gguf

import (
	"io"

	"ndfs/format/internal/bounds"
)

const (
	// stepBytes keeps each read short, so that none waits for bytes past the header.
	stepBytes = 64 << 10
	// A typical tokenizer takes this many bytes for each token, over all its arrays.
	minTokenBytes, maxTokenBytes = 16, 64
	// Within those bounds, the header's length is estimated as the file's size
	// divided by this.
	headerSizeDivisor = 100
)

// headerPrefetcher prefetches a GGUF header, whose length the file does not give.
// It stays as far ahead of the parser as the parser has read so far. It goes
// further at the start of a vocabulary, which takes megabytes.
type headerPrefetcher struct {
	file               io.ReaderAt
	size, prefetchedTo int64
}

func (r *headerPrefetcher) ReadAt(p []byte, off int64) (int, error) {
	end := off + int64(len(p))
	r.prefetch(off, 2*end)
	return r.file.ReadAt(p, off)
}

// noteLongArray prefetches the estimated rest of the header, given that an array
// of many items starts at off.
func (r *headerPrefetcher) noteLongArray(off, items int64) {
	r.prefetch(off, off+min(max(r.size/headerSizeDivisor, items*minTokenBytes), items*maxTokenBytes))
}

func (r *headerPrefetcher) prefetch(from, to int64) {
	if to = min(to, r.size); to > r.prefetchedTo {
		from = max(from, r.prefetchedTo)
		bounds.WillNeed(r.file, from, to-from)
		r.prefetchedTo = to
	}
}
