package recordio

import (
	"io"

	"ndfs/format/internal/bounds"
)

const (
	// Fetching records whole beats a round trip for each header, up to this size.
	maxStreamedRecord = 1 << 20
	lookahead         = 32 << 20
)

// Scan indexes a file that has no .idx, by reading the header of every record.
func Scan(file io.ReaderAt, size int64) (*Index, error) {
	x := &Index{size: size}
	buffered := &window{file: file, size: size}
	var record Record
	var announced int64
	for off := int64(0); off < size; {
		if announced-off < lookahead/2 && off/int64(max(x.Len(), 1)) <= maxStreamedRecord {
			from := max(announced, off)
			announced = off + lookahead
			bounds.WillNeed(file, from, announced-from)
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
