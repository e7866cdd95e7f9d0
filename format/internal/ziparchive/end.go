package ziparchive

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"

	"ndfs/format"
	"ndfs/format/internal/bounds"
)

const (
	endMagic     = "PK\x05\x06"
	endBytes     = 22
	locatorMagic = "PK\x06\x07"
	locatorBytes = 20
	end64Magic   = "PK\x06\x06"
	end64Bytes   = 56
)

var le = binary.LittleEndian

// checkDirectorySize refuses a central directory that is over the limits, before
// archive/zip allocates memory for it. It also prefetches the directory, because
// archive/zip reads it in small pieces.
func checkDirectorySize(file io.ReaderAt, size int64) error {
	at, err := findEnd(file, size)
	if err != nil {
		return err
	}
	count, length, err := readEnd(file, at)
	if err != nil {
		return err
	}
	if err := bounds.Limit(count, format.MaxTensors, "zip members"); err != nil {
		return err
	}
	if err := bounds.Limit(length, format.MaxHeaderBytes, "bytes of zip directory"); err != nil {
		return err
	}
	start := max(0, at-int64(length)-locatorBytes-end64Bytes)
	bounds.WillNeed(file, start, at-start)
	return nil
}

// findEnd returns the offset of the end record, which a comment may follow.
func findEnd(file io.ReaderAt, size int64) (int64, error) {
	for _, tailBytes := range []int64{1024, endBytes + math.MaxUint16} {
		tail := make([]byte, min(tailBytes, size))
		start := size - int64(len(tail))
		if err := bounds.ReadAt(file, tail, start); err != nil {
			return 0, err
		}
		at := bytes.LastIndex(tail[:max(0, len(tail)-endBytes+len(endMagic))], []byte(endMagic))
		if at < 0 {
			continue
		}
		if end := at + endBytes + int(le.Uint16(tail[at+20:])); end <= len(tail) {
			if startsSave(tail[end:]) {
				return 0, followedAt(start + int64(end))
			}
			return start + int64(at), nil
		}
	}
	return 0, FindCut(file, size, nil)
}

// readEnd returns the number of members and the length of the directory.
func readEnd(file io.ReaderAt, at int64) (count, length uint64, err error) {
	var end [end64Bytes]byte
	if err := bounds.ReadAt(file, end[:endBytes], at); err != nil {
		return 0, 0, err
	}
	count, length = uint64(le.Uint16(end[10:])), uint64(le.Uint32(end[12:]))
	if err := checkNotShifted(file, entryMagic, uint64(le.Uint32(end[16:])), at-int64(length)); err != nil {
		return 0, 0, err
	}
	if at < locatorBytes+end64Bytes {
		return count, length, nil
	}
	if err := bounds.ReadAt(file, end[:locatorBytes], at-locatorBytes); err != nil || string(end[:4]) != locatorMagic {
		return count, length, err
	}
	at64 := le.Uint64(end[8:])
	if err := checkNotShifted(file, end64Magic, at64, at-locatorBytes-end64Bytes); err != nil {
		return 0, 0, err
	}
	if at64 > uint64(at-end64Bytes) {
		return 0, 0, bounds.Corruptf("the zip64 end record is out of range, at offset %d", at64)
	}
	if err := bounds.ReadAt(file, end[:], int64(at64)); err != nil {
		return 0, 0, err
	}
	if string(end[:4]) != end64Magic {
		return 0, 0, bounds.Corruptf("offset %d: expected a zip64 end record, found % x", at64, end[:4])
	}
	return le.Uint64(end[32:]), le.Uint64(end[40:]), nil
}
