// Package ziparchive lists the members of a zip file from its central directory.
//
// No local header is read until its member is opened, so listing a remote
// archive takes two round trips however many members it has.
package ziparchive

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/bounds"
)

const (
	localMagic       = "PK\x03\x04"
	localHeaderBytes = 30
	encryptedFlag    = 1 << 0

	// maxRatio is the most that deflate can expand: 258 bytes from 2 bits.
	maxRatio = 1032
)

// Archive is the table of contents of a zip file. Its Open method reads from the
// file that was given to Read, so that file must stay open.
type Archive struct {
	// Members are in the directory's order, without folders. They lie within the
	// file and do not overlap.
	Members []format.Member
	// Skipped are the members that are encrypted, or compressed in a rare way.
	Skipped []format.Skipped

	file io.ReaderAt
	size int64
}

// Match reports whether a file that starts with head is a zip file.
func Match(head []byte) bool {
	return bytes.HasPrefix(head, []byte(localMagic)) || bytes.HasPrefix(head, []byte(endMagic))
}

// FirstName returns the name of the first member, or as much of it as head holds.
func FirstName(head []byte) string {
	if len(head) < localHeaderBytes || !bytes.HasPrefix(head, []byte(localMagic)) {
		return ""
	}
	name := head[localHeaderBytes:]
	return string(name[:min(len(name), int(le.Uint16(head[26:])))])
}

// Read lists an archive. A truncated archive gives a *CutError. A file that holds
// several saves is refused.
func Read(file io.ReaderAt, size int64) (*Archive, error) {
	if err := checkDirectorySize(file, size); err != nil {
		return nil, err
	}
	source := &directorySource{ReaderAt: file}
	directory, err := zip.NewReader(source, size)
	if source.failure != nil {
		return nil, source.failure
	}
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, bounds.Corruptf("the zip directory is damaged: %v", err)
	}
	source.listed = true
	archive := &Archive{Members: make([]format.Member, 0, len(directory.File)), file: file, size: size}
	if err := checkIsFirst(file, min(startOf(directory.File), size)); err != nil {
		return nil, err
	}
	for _, entry := range directory.File {
		if err := archive.add(entry); err != nil {
			return nil, fmt.Errorf("member %q: %w", entry.Name, err)
		}
	}
	if err := checkNoOverlap(archive.Members); err != nil {
		return nil, err
	}
	return archive, nil
}

// directorySource is the file as archive/zip sees it. That package reveals a
// member's offset only through DataOffset, which reads the local header and so
// would cost a round trip. Once listed is set, every read therefore returns an
// empty local header without touching the file. DataOffset then returns the
// header's offset plus localHeaderBytes.
type directorySource struct {
	io.ReaderAt
	listed  bool
	failure error
}

func (s *directorySource) ReadAt(p []byte, off int64) (int, error) {
	if s.listed {
		clear(p)
		copy(p, localMagic)
		return len(p), nil
	}
	if off < 0 {
		return 0, io.EOF
	}
	n, err := s.ReaderAt.ReadAt(p, off)
	if err != nil && !errors.Is(err, io.EOF) {
		s.failure = err
	}
	return n, err
}

func (a *Archive) add(entry *zip.File) error {
	if strings.HasSuffix(entry.Name, "/") {
		return nil
	}
	if reason := whyUnreadable(entry.Flags, entry.Method); reason != "" {
		a.Skipped = append(a.Skipped, format.Skipped{Name: entry.Name, Reason: reason})
		return nil
	}
	body, err := entry.DataOffset()
	if err != nil {
		return bounds.Corruptf("%v", err)
	}
	stored, size := entry.CompressedSize64, entry.UncompressedSize64
	switch {
	case body < localHeaderBytes || body > a.size || stored > uint64(a.size-body):
		return bounds.Corruptf("out of range: %d bytes after offset %d, the file has %d", stored, body, a.size)
	case entry.Method == zip.Store && size != stored, size/maxRatio > stored:
		return bounds.Corruptf("%d stored bytes cannot hold the %d declared", stored, size)
	}
	member := format.Member{
		Name: entry.Name, Offset: body - localHeaderBytes, ZipHeader: true,
		StoredSize: int64(stored), Size: int64(size),
		// PyTorch writes zeros when told not to compute checksums.
		CRC32: entry.CRC32, HasCRC32: entry.CRC32 != 0 || entry.Method == zip.Deflate,
	}
	if entry.Method == zip.Deflate {
		member.Codec = format.Deflate
	}
	a.Members = append(a.Members, member)
	return nil
}

func whyUnreadable(flags, method uint16) string {
	switch {
	case flags&encryptedFlag != 0:
		return "encrypted"
	case method != zip.Store && method != zip.Deflate:
		return fmt.Sprintf("compressed with zip method %d; only deflate is supported", method)
	}
	return ""
}

func checkNoOverlap(members []format.Member) error {
	byOffset := func(a, b format.Member) int { return cmp.Compare(a.Offset, b.Offset) }
	if !slices.IsSortedFunc(members, byOffset) {
		members = slices.SortedStableFunc(slices.Values(members), byOffset)
	}
	for i := 1; i < len(members); i++ {
		before, after := &members[i-1], &members[i]
		if before.Offset+localHeaderBytes+before.StoredSize > after.Offset {
			return bounds.Corruptf("members %q and %q overlap at offset %d", before.Name, after.Name, after.Offset)
		}
	}
	return nil
}
