package ziparchive

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"

	"ndfs/format"
	"ndfs/format/internal/bounds"
)

// Saving twice into one open file leaves two archives end to end. A zip is read from
// its end, so one of them would pass for the whole file.

const (
	entryMagic = "PK\x01\x02"
	entryBytes = 46

	// pickleProtocol is the first byte of a pickle, and so of a legacy torch.save.
	pickleProtocol = 0x80
)

func followedAt(offset int64) error {
	return fmt.Errorf("a zip archive ends at offset %d and more follows, as when several saves go into one open file; "+
		"save each to a file of its own: %w", offset, format.ErrUnsupported)
}

// startsSave reports whether the bytes after an archive are more than padding.
func startsSave(rest []byte) bool {
	return Match(rest) || bytes.HasPrefix(rest, []byte{pickleProtocol})
}

// checkIsFirst refuses an archive that starts at the given offset, if that is not 0
// and the file starts with another.
func checkIsFirst(file io.ReaderAt, start int64) error {
	if start < magicBytes {
		return nil
	}
	head := make([]byte, magicBytes)
	if err := bounds.ReadAt(file, head, 0); err != nil || !Match(head) {
		return err
	}
	return fmt.Errorf("several zip archives end to end, the last at offset %d, as when several saves go into one open file; "+
		"save each to a file of its own, or for a .distcp file give its folder: %w", start, format.ErrUnsupported)
}

// checkNotShifted is checkIsFirst for a record that is declared to lie at one offset,
// but should lie at another, just before the end. If it does lie there, then the
// archive counts its offsets from its own start, and not from that of the file.
func checkNotShifted(file io.ReaderAt, magic string, declared uint64, expected int64) error {
	if expected < 0 || declared >= uint64(expected) {
		return nil
	}
	found := make([]byte, magicBytes)
	if err := bounds.ReadAt(file, found, expected); err != nil || string(found) != magic {
		return err
	}
	return checkIsFirst(file, expected-int64(declared))
}

// startOf returns the offset of the first local header, or 0 if there is none. The
// entries must come from a directorySource that is listed.
func startOf(entries []*zip.File) (start int64) {
	for i, entry := range entries {
		body, _ := entry.DataOffset() // add reports an error
		if i == 0 || body-localHeaderBytes < start {
			start = body - localHeaderBytes
		}
	}
	return start
}

// skipDirectory goes on from the last member, and returns where the archive ends if
// its directory is whole.
func (w *walk) skipDirectory() (end int64, whole bool) {
	for n := 0; n <= maxWalked+3 && w.Err() == nil; n++ {
		switch w.magic {
		case entryMagic:
			var entry [entryBytes]byte
			copy(entry[magicBytes:], w.Bytes(entryBytes-magicBytes, "an entry"))
			w.Skip(int64(le.Uint16(entry[28:]))+int64(le.Uint16(entry[30:]))+int64(le.Uint16(entry[32:])), "a name")
		case end64Magic:
			w.Skip(end64Bytes-magicBytes, "an end record")
		case locatorMagic:
			w.Skip(locatorBytes-magicBytes, "a locator")
		case endMagic:
			w.Skip(endBytes-magicBytes-2, "an end record")
			whole = w.Skip(int64(w.Uint16("a length")), "a comment")
			return w.Pos(), whole
		default:
			return 0, false
		}
		w.magic = string(w.Bytes(magicBytes, "a record"))
	}
	return 0, false
}
