package torch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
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
)

// zipFile is an archive whose members lie in one folder, of any name.
type zipFile struct {
	*ziparchive.Archive
	file   io.ReaderAt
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
	z, err := openZip(file, archive)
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
	}
	c.Members = archive.Members
	return c.container(bigEndian), nil
}

func openZip(file io.ReaderAt, archive *ziparchive.Archive) (*zipFile, error) {
	folder, err := findFolder(archive)
	if err != nil {
		return nil, err
	}
	z := &zipFile{Archive: archive, file: file, folder: folder, byName: make(map[string]int, len(archive.Members))}
	for i, member := range archive.Members {
		name, inFolder := strings.CutPrefix(member.Name, folder)
		if !inFolder {
			continue
		}
		if name == "constants.pkl" || strings.HasPrefix(name, "code/") {
			return nil, fmt.Errorf("a TorchScript archive, not a checkpoint; save torch.jit.load(FILE).state_dict() instead: %w", format.ErrUnsupported)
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
		if i, ok := z.byName[name]; ok && z.Members[i].StoredSize <= format.MaxHeaderBytes {
			bounds.WillNeed(z.file, z.Members[i].Offset, z.Members[i].StoredSize+headerSlack)
		}
	}
}

func (z *zipFile) read(i int) ([]byte, error) {
	member := &z.Members[i]
	if err := bounds.Limit(uint64(member.Size), format.MaxHeaderBytes, "bytes of "+member.Name); err != nil {
		return nil, err
	}
	decoded, err := z.Open(i)
	if err != nil {
		return nil, err
	}
	defer decoded.Close()
	return io.ReadAll(decoded)
}

func (z *zipFile) checkpoint() (*checkpoint, error) {
	data, err := z.read(z.byName[pickleName])
	if err != nil {
		return nil, err
	}
	c, err := readCheckpoint(cursor.New(bytes.NewReader(data), int64(len(data))))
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
