package tree

import (
	"context"
	"encoding/binary"
	"io"
	"strconv"
	"unicode/utf8"

	"ndfs/format"
	"ndfs/format/recordio"
	"ndfs/internal/catalog"
	"ndfs/internal/extent"
	"ndfs/internal/view"
)

const (
	labelType  = "<f4"
	labelBytes = 4
	// missingLabel is a little-endian float32 NaN. It pads rows that have too few
	// labels.
	missingLabel = "\x00\x00\xc0\x7f"
)

// rowRange is one read of a table that has a row for each record. The read fills out
// with the bytes that start at offset off.
type rowRange struct {
	out           []byte
	off, rowBytes int64
}

// rows returns the rows that the read touches: [from, to).
func (r rowRange) rows() (from, to int) {
	return int(r.off / r.rowBytes), int((r.off+int64(len(r.out))-1)/r.rowBytes) + 1
}

// part returns the part of r.out that a row fills. skip is the number of the row's
// bytes that come before the start of the read.
func (r rowRange) part(row int) (out []byte, skip int64) {
	start := int64(row)*r.rowBytes - r.off
	return r.out[max(start, 0):min(start+r.rowBytes, int64(len(r.out)))], max(-start, 0)
}

// keysFile returns keys.npy. It holds int64 values if every key is an integer written
// as Python would print it, and strings otherwise. In both cases, printing an element
// gives the key.
func (r *records) keysFile(parent ID) *recordsFile {
	keys := r.index.Keys
	characters, _ := catalog.Memo(r.index.Index, keysName, func() (int, error) { return keyCharacters(keys), nil })
	descr, rowBytes, encode := "<i8", int64(8), appendInteger
	if characters > 0 {
		descr, rowBytes, encode = "<U"+strconv.Itoa(characters), 4*int64(characters), appendUTF32
	}
	count := int64(keys.Len())
	return r.file(parent, keysName, view.NpyHeader(descr, count), count*rowBytes, func(view.Locator) extent.Extent {
		return extent.Computed(count*rowBytes, func(_ context.Context, p []byte, off int64) error {
			r.fillKeys(rowRange{p, off, rowBytes}, encode)
			return nil
		}, nil)
	})
}

func (r *records) fillKeys(wanted rowRange, encode func(b []byte, key string) []byte) {
	clear(wanted.out)
	var encoded []byte
	for row, to := wanted.rows(); row < to; row++ {
		encoded = encode(encoded[:0], r.index.Keys.Key(row))
		if out, skip := wanted.part(row); skip < int64(len(encoded)) {
			copy(out, encoded[skip:])
		}
	}
}

// keyCharacters returns the length of the longest key, or 0 if all are integers.
func keyCharacters(keys *recordio.Index) int {
	longest, integers := 0, true
	for position := range keys.Len() {
		key := keys.Key(position)
		longest = max(longest, utf8.RuneCountInString(key))
		if integers {
			number, _ := strconv.ParseInt(key, 10, 64)
			integers = strconv.FormatInt(number, 10) == key
		}
	}
	if integers {
		return 0
	}
	return longest
}

func appendInteger(b []byte, key string) []byte {
	number, _ := strconv.ParseInt(key, 10, 64) // checked by keyCharacters
	return binary.LittleEndian.AppendUint64(b, uint64(number))
}

func appendUTF32(b []byte, key string) []byte {
	for _, character := range key {
		b = binary.LittleEndian.AppendUint32(b, uint32(character))
	}
	return b
}

// labelsFile returns labels.npy. Each read takes the labels from the records, so the
// table is never kept in memory.
func (r *records) labelsFile(ctx context.Context, parent ID) (Node, error) {
	longest, err := r.index.LongestLabels(ctx)
	if err != nil {
		return nil, unreadable(err)
	}
	count, rowBytes := int64(r.index.Keys.Len()), max(longest, labelBytes)
	header := view.NpyHeader(labelType, count, rowBytes/labelBytes)
	return r.file(parent, labelsName, header, count*rowBytes, func(locate view.Locator) extent.Extent {
		file := locate(format.Span{Length: r.index.Files[0].Size})
		return extent.Computed(count*rowBytes, func(ctx context.Context, p []byte, off int64) error {
			return r.fillLabels(ctx, file.Reader(ctx), rowRange{p, off, rowBytes})
		}, nil)
	}), nil
}

func (r *records) fillLabels(ctx context.Context, file io.ReaderAt, wanted rowRange) error {
	for i := range wanted.out {
		wanted.out[i] = missingLabel[(wanted.off+int64(i))%labelBytes]
	}
	from, to := wanted.rows()
	return r.index.EachLabels(ctx, file, from, to, func(row int, labels recordio.Record, file io.ReaderAt) error {
		out, skip := wanted.part(row)
		if skip >= labels.Size() {
			return nil
		}
		stored, err := labels.Slice(skip, min(int64(len(out)), labels.Size()-skip)).Read(file)
		copy(out, stored)
		return err
	})
}
