package recordio

import (
	"io"

	"ndfs/format/internal/bounds"
)

const (
	// While the average record is no larger than this, prefetching the whole file is
	// faster than a round trip for each header.
	maxStreamedRecord = 1 << 20
	lookahead         = 32 << 20
)

// Scan indexes a file that has no .idx, by reading the header of every record.
func Scan(file io.ReaderAt, size int64) (*Index, error) {
	x := &Index{size: size}
	buffered := &smallReadBuffer{file: file, size: size}
	var record Record
	var prefetched int64
	for off := int64(0); off < size; {
		if prefetched-off < lookahead/2 && off/int64(max(x.Len(), 1)) <= maxStreamedRecord {
			from := max(prefetched, off)
			prefetched = off + lookahead
			bounds.WillNeed(file, from, prefetched-from)
		}
		err := x.addOffset(off)
		if err != nil {
			return nil, err
		}
		if record, off, err = locate(record[:0], buffered, size, off); err != nil {
			return nil, inRecord(x.Key(x.Len()-1), err)
		}
	}
	return x, nil
}
