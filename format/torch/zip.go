package torch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/cursor"
	"ndfs/format/internal/ziparchive"
)

const (
	pickleName    = "data.pkl"
	byteOrderName = "byteorder"
	storageFolder = "data/"

	// headerSlack covers a member's local header, whose length is not known.
	headerSlack = 1024
	// maxWholePickle is the longest pickle that is fetched whole and checked against its
	// CRC. A longer one is likely to hold arrays, which a listing must not read.
	maxWholePickle = 16 << 20
)

// zipFile is an archive whose members lie in one folder, of any name.
type zipFile struct {
	*ziparchive.Archive
	file   io.ReaderAt
	size   int64
	folder string
	byName map[string]int // within the folder
}

func parseZip(file io.ReaderAt, size int64) (*format.Container, error) {
	archive, err := ziparchive.Read(file, size)
	if cut, ok := errors.AsType[*ziparchive.CutError](err); ok {
		return nil, describeTruncation(file, size, cut)
	} else if err != nil {
		return nil, err
	}
	z, err := openZip(file, size, archive)
	if err != nil {
		return nil, err
	}
	z.prefetch(pickleName, byteOrderName)
	c, err := z.checkpoint()
	if err != nil {
		return nil, err
	}
	bigEndian, err := z.isBigEndian()
	if err != nil {
		return nil, err
	}
	for _, storage := range c.inOrder {
		if err := z.locateStorage(storage); err != nil {
			return nil, fmt.Errorf("%v: %w", storage, err)
		}
		storage.bigEndian = bigEndian
	}
	return c.container(), nil
}

func openZip(file io.ReaderAt, size int64, archive *ziparchive.Archive) (*zipFile, error) {
	folder, err := findFolder(archive)
	if err != nil {
		return nil, err
	}
	z := &zipFile{Archive: archive, file: file, size: size, folder: folder, byName: make(map[string]int, len(archive.Members))}
	for i, member := range archive.Members {
		name, inFolder := strings.CutPrefix(member.Name, folder)
		if !inFolder {
			continue
		}
		if _, repeated := z.byName[name]; repeated {
			return nil, bounds.Corruptf("two members are named %q", member.Name)
		}
		z.byName[name] = i
	}
	return z, nil
}

func findFolder(archive *ziparchive.Archive) (string, error) {
	isPickle := func(name string) bool {
		return name[strings.IndexByte(name, '/')+1:] == pickleName
	}
	for _, member := range archive.Members {
		if isPickle(member.Name) {
			return strings.TrimSuffix(member.Name, pickleName), nil
		}
	}
	for _, skipped := range archive.Skipped {
		if isPickle(skipped.Name) {
			return "", unreadable(skipped)
		}
	}
	return "", ErrNoPickle
}

func unreadable(member format.Skipped) error {
	return fmt.Errorf("member %q is %s: %w", member.Name, member.Reason, format.ErrUnsupported)
}

// find returns the position of a member, or -1 if there is none.
func (z *zipFile) find(name string) (int, error) {
	if i, ok := z.byName[name]; ok {
		return i, nil
	}
	for _, skipped := range z.Skipped {
		if skipped.Name == z.folder+name {
			return -1, unreadable(skipped)
		}
	}
	return -1, nil
}

// prefetch starts to fetch the named members in parallel.
func (z *zipFile) prefetch(names ...string) {
	for _, name := range names {
		if i, ok := z.byName[name]; ok && z.Members[i].StoredSize <= maxWholePickle {
			bounds.WillNeed(z.file, z.Members[i].Offset, z.Members[i].StoredSize+headerSlack)
		}
	}
}

func (z *zipFile) read(i int) ([]byte, error) {
	member := &z.Members[i]
	if err := bounds.Limit(uint64(member.Size), format.MaxHeaderBytes, "bytes of "+member.Name); err != nil {
		return nil, err
	}
	if member.Codec != format.Stored {
		if err := bounds.WillHold(z.file, member.Size); err != nil {
			return nil, err
		}
	}
	decoded, err := z.Open(i)
	if err != nil {
		return nil, err
	}
	defer decoded.Close()
	return io.ReadAll(decoded)
}

// openPickle returns a cursor at the start of a member, and the source that it reads.
func (z *zipFile) openPickle(i int) (*cursor.Cursor, *source, error) {
	member := &z.Members[i]
	src := &source{member: int32(i + 1), compressed: member.Codec != format.Stored, members: slices.Clip(z.Members)}
	var err error
	if src.start, err = member.Locate(z.file, z.size); err != nil {
		return nil, nil, err
	}
	src.ReaderAt = io.NewSectionReader(z.file, src.start, member.Size)
	if src.compressed || member.Size <= maxWholePickle {
		data, err := z.read(i)
		if err != nil {
			return nil, nil, err
		}
		src.ReaderAt = bytes.NewReader(data)
	}
	return cursor.New(src, member.Size), src, nil
}

func (z *zipFile) checkpoint() (*checkpoint, error) {
	script, err := z.readScript()
	if err != nil {
		return nil, err
	}
	in, src, err := z.openPickle(z.byName[pickleName])
	if err != nil {
		return nil, err
	}
	c, err := readCheckpoint(in, src, script)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", pickleName, err)
	}
	return c, nil
}

// isBigEndian reads the byteorder member. An old file has none, and is then
// little-endian, as it is for torch.load.
func (z *zipFile) isBigEndian() (bool, error) {
	i, err := z.find(byteOrderName)
	if i < 0 {
		return false, err
	}
	order, err := z.read(i)
	if err == nil && string(order) != "big" && string(order) != "little" {
		err = bounds.Corruptf("expected the byte order big or little, found %.20q", order)
	}
	return string(order) == "big", err
}

func (z *zipFile) locateStorage(s *storage) error {
	name := storageFolder + s.key
	switch i, err := z.find(name); {
	case err != nil:
		return err
	case i < 0:
		return bounds.Corruptf("member %q is missing", z.folder+name)
	case z.Members[i].Size < s.at.Length:
		return bounds.Corruptf("needs %d bytes, member %q has %d", s.at.Length, z.folder+name, z.Members[i].Size)
	default:
		s.at.Member = int32(i + 1)
		return nil
	}
}
