package ziparchive

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/cursor"
)

const (
	descriptorFlag  = 1 << 3
	descriptorMagic = "PK\x07\x08"
	zip64Tag        = 1
	magicBytes      = 4

	// FindCut only improves an error message, so its work is limited.
	maxWalked   = 10_000
	searchBytes = 16 << 20
	searchStep  = 64 << 10
)

// CutError describes a truncated archive, which has lost its central directory. An
// interrupted download leaves such a file. It wraps format.ErrCorrupt.
type CutError struct {
	// Whole lists the uncompressed members that are complete. They can be opened.
	Whole *Archive
	// Member is the member in which the file ends, and Missing is how many of its
	// bytes are absent. Both are unset if FindCut could not tell.
	Member  string
	Missing int64
}

func (e *CutError) Error() string {
	where := fmt.Sprintf(": its zip directory, at least %d bytes, is missing", endBytes)
	if e.Member != "" {
		where = fmt.Sprintf(" in member %q: at least %d bytes are missing", e.Member, e.Missing)
	}
	return fmt.Sprintf("the file is cut short%s: %v", where, format.ErrCorrupt)
}

func (e *CutError) Unwrap() error { return format.ErrCorrupt }

// FindCut finds where an archive was truncated, by walking its local headers. It
// returns a *CutError, or the error of a failed read. If the archive proves to be
// whole, with more bytes after it, the error says that instead.
//
// A streaming writer such as PyTorch leaves the sizes out of those headers.
// FindCut then asks sizeOf, which may be nil, for a member's stored size. Failing
// that, it searches a limited number of bytes for the member's end.
func FindCut(file io.ReaderAt, size int64, sizeOf func(name string) (int64, bool)) error {
	w := walk{Cursor: cursor.New(file, size), sizeOf: sizeOf, budget: searchBytes}
	w.cut.Whole = &Archive{file: file, size: size}
	for range maxWalked {
		if !w.next() {
			break
		}
	}
	if end, whole := w.skipDirectory(); whole && end < size {
		return followedAt(end)
	}
	if err := errors.Join(w.Err(), w.failure); err != nil && !errors.Is(err, format.ErrCorrupt) {
		return err
	}
	return &w.cut
}

type walk struct {
	*cursor.Cursor
	sizeOf  func(name string) (int64, bool)
	budget  int64
	magic   string // of the last record that was begun
	cut     CutError
	failure error
}

// next skips one member, and reports whether it was complete.
func (w *walk) next() bool {
	if w.magic = string(w.Bytes(magicBytes, "a header")); w.magic != localMagic {
		return false
	}
	var header [localHeaderBytes]byte
	copy(header[magicBytes:], w.Bytes(localHeaderBytes-magicBytes, "a header"))
	name := string(w.Bytes(int64(le.Uint16(header[26:])), "a name"))
	extra := w.Bytes(int64(le.Uint16(header[28:])), "an extra field")
	if w.Err() != nil {
		return false
	}
	streamed := le.Uint16(header[6:])&descriptorFlag != 0
	stored, known := declaredSize(header[:], extra), true
	if streamed {
		stored, known = w.streamedSize(name)
	}
	if !known || stored < 0 {
		return false
	}
	if stored > w.Remaining() {
		w.cut.Member, w.cut.Missing = name, stored-w.Remaining()
		return false
	}
	if le.Uint16(header[8:]) == zip.Store {
		w.cut.Whole.Members = append(w.cut.Whole.Members, format.Member{Name: name, Offset: w.Pos(), StoredSize: stored, Size: stored})
	}
	return w.Skip(stored, "a member") && (!streamed || w.skipDescriptor())
}

func declaredSize(header, extra []byte) int64 {
	stored := le.Uint32(header[18:])
	if stored != math.MaxUint32 {
		return int64(stored)
	}
	for len(extra) >= 20 {
		if le.Uint16(extra) == zip64Tag {
			return int64(le.Uint64(extra[12:]))
		}
		extra = extra[min(len(extra), 4+int(le.Uint16(extra[2:]))):]
	}
	return -1
}

// streamedSize returns the stored size of a member whose local header lacks it.
// The size is in the data descriptor that follows the member.
func (w *walk) streamedSize(name string) (int64, bool) {
	if w.sizeOf != nil {
		if stored, ok := w.sizeOf(name); ok {
			return stored, true
		}
	}
	const prefix = 12 // magic, CRC and the low half of the stored size
	for from := int64(0); w.budget > 0 && from+prefix <= w.Remaining(); from += searchStep {
		chunk := make([]byte, min(searchStep+prefix, w.Remaining()-from))
		if w.failure = bounds.ReadAt(w.cut.Whole.file, chunk, w.Pos()+from); w.failure != nil {
			break
		}
		w.budget -= int64(len(chunk))
		for at := 0; at+prefix <= len(chunk); at++ {
			if bytes.HasPrefix(chunk[at:], []byte(descriptorMagic)) && int64(le.Uint32(chunk[at+8:])) == from+int64(at) {
				return from + int64(at), true
			}
		}
	}
	return 0, false
}

// skipDescriptor skips a data descriptor. That is 16 bytes long, or 24 in zip64.
// The longer form is assumed if no header follows the first 16 bytes.
func (w *walk) skipDescriptor() bool {
	var next [2]byte
	if !w.Skip(16, "a descriptor") || w.Remaining() < int64(len(next)) {
		return false
	}
	if w.failure = bounds.ReadAt(w.cut.Whole.file, next[:], w.Pos()); w.failure != nil {
		return false
	}
	return string(next[:]) == "PK" || w.Skip(8, "a descriptor")
}
