package recordio

import (
	"io"

	"ndfs/format/internal/bounds"
)

const (
	// walkLookahead is how many records' starts Walk prefetches ahead.
	walkLookahead = 1024
	// startBytes covers a record's header, an image header and many labels.
	startBytes = 1024
	// Starts that are this close together are prefetched as one range.
	maxGap = 64 << 10
)

// Walk calls visit for each record at a position in [from, to), and prefetches the
// starts of later records. visit gets a buffered form of the file, in which short
// reads near the record's start are cheap. The record and that file are valid only
// until visit returns.
func (x *Index) Walk(file io.ReaderAt, from, to int, visit func(i int, record Record, file io.ReaderAt) error) error {
	buffered := &smallReadBuffer{file: file, size: x.size}
	var record Record
	prefetched := from
	for i := from; i < to; i++ {
		if prefetched < to && prefetched-i <= walkLookahead/2 {
			next := min(i+walkLookahead, to)
			prefetchStarts(file, x.offsets[prefetched:next])
			prefetched = next
		}
		var err error
		if record, _, err = locate(record[:0], buffered, x.size, x.offsets[i]); err == nil {
			err = visit(i, record, buffered)
		}
		if err != nil {
			return inRecord(x.Key(i), err)
		}
	}
	return nil
}

func prefetchStarts(file io.ReaderAt, offsets []int64) {
	first, last := offsets[0], offsets[0]
	for _, off := range offsets[1:] {
		if off < last || off-last > maxGap {
			bounds.WillNeed(file, first, last-first+startBytes)
			first = off
		}
		last = off
	}
	bounds.WillNeed(file, first, last-first+startBytes)
}

// smallReadBuffer serves the headers of many small records from one read.
type smallReadBuffer struct {
	file     io.ReaderAt
	size, at int64
	valid    []byte
	buffer   [startBytes]byte
}

// ReadAt must be given a range that lies within the file.
func (w *smallReadBuffer) ReadAt(p []byte, off int64) (int, error) {
	if len(p) > len(w.buffer) {
		return w.file.ReadAt(p, off)
	}
	if off < w.at || off+int64(len(p)) > w.at+int64(len(w.valid)) {
		w.at, w.valid = off, w.buffer[:min(startBytes, w.size-off)]
		if err := bounds.ReadAt(w.file, w.valid, off); err != nil {
			w.valid = nil
			return 0, err
		}
	}
	return copy(p, w.valid[off-w.at:]), nil
}
