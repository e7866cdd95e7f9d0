package recordio

import (
	"io"

	"ndfs/format/internal/bounds"
)

const (
	// walkAhead is how many records' starts are on their way at once.
	walkAhead = 1024
	// startBytes covers a record's header, an image header and many labels.
	startBytes = 1024
	// Starts this near to each other are cheaper to fetch with what lies between.
	maxGap = 64 << 10
)

// Walk locates the records at positions from up to to, announcing their starts
// ahead. visit must not keep its arguments. It gets the file behind a buffer,
// which makes short reads near the record's start cheap.
func (x *Index) Walk(file io.ReaderAt, from, to int, visit func(i int, record Record, file io.ReaderAt) error) error {
	buffered := &window{file: file, size: x.size}
	var record Record
	announced := from
	for i := from; i < to; i++ {
		if announced < to && announced-i <= walkAhead/2 {
			next := min(i+walkAhead, to)
			announceStarts(file, x.offsets[announced:next])
			announced = next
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

func announceStarts(file io.ReaderAt, offsets []int64) {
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

// window serves the headers of many small records from one read.
type window struct {
	file     io.ReaderAt
	size, at int64
	held     []byte
	buffer   [startBytes]byte
}

// ReadAt is for reads within the file.
func (w *window) ReadAt(p []byte, off int64) (int, error) {
	if len(p) > len(w.buffer) {
		return w.file.ReadAt(p, off)
	}
	if off < w.at || off+int64(len(p)) > w.at+int64(len(w.held)) {
		w.at, w.held = off, w.buffer[:min(startBytes, w.size-off)]
		if err := bounds.ReadAt(w.file, w.held, off); err != nil {
			w.held = nil
			return 0, err
		}
	}
	return copy(p, w.held[off-w.at:]), nil
}
