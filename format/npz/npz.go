// Package npz locates the arrays in a zip of .npy files, as NumPy, SciPy and MXNet
// 2 write it.
//
// It reads the zip directory and the start of each member. With a
// format.Prefetcher, many members are fetched in parallel. Every span refers to a
// member. A deflated member is inflated only as far as its header, so whoever
// reads the data must check its CRC.
package npz

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/npyheader"
	"ndfs/format/internal/ziparchive"
)

const (
	suffix = ".npy"

	// lookahead is how many members' headers are prefetched ahead of the parser.
	lookahead = 512
	// These are how much of a member is prefetched. A header is rarely longer than
	// 256 bytes, but deflate returns nothing until it has filled its window of 32
	// KiB.
	storedHeadBytes   = 512
	deflatedHeadBytes = 40 << 10
)

// Match reports whether a file that starts with head is a zip whose first member,
// if it has any, is an array. Parse also takes zips that hold arrays further on.
func Match(head []byte) bool {
	first := ziparchive.FirstName(head)
	return ziparchive.Match(head) && (first == "" || strings.HasSuffix(first, suffix))
}

// Parse returns the arrays under their members' names, without ".npy". Members
// that are not arrays of numbers or strings are skipped.
func Parse(file io.ReaderAt, size int64) (*format.Container, error) {
	archive, err := ziparchive.Read(file, size)
	if cut, ok := errors.AsType[*ziparchive.CutError](err); ok && strings.HasSuffix(cut.Member, suffix) {
		return nil, bounds.Corruptf("the file is cut short in tensor %q: at least %d bytes are missing", stem(cut.Member), cut.Missing)
	} else if err != nil {
		return nil, err
	}
	p := parser{file: file, size: size, archive: archive, layouts: map[string]string{}}
	p.container = &format.Container{Format: "npz", Named: true, Members: archive.Members, Skipped: archive.Skipped}
	if err := p.readMembers(); err != nil {
		return nil, err
	}
	if err := p.joinSparse(); err != nil {
		return nil, err
	}
	return p.container, nil
}

func stem(member string) string { return strings.TrimSuffix(member, suffix) }

type parser struct {
	file      io.ReaderAt
	size      int64
	archive   *ziparchive.Archive
	container *format.Container
	// layouts holds the text of each folder's format.npy.
	layouts map[string]string
}

func (p *parser) readMembers() error {
	members := p.archive.Members
	arrays, prefetched := 0, 0
	for i := range members {
		for ; prefetched < min(i+lookahead, len(members)); prefetched++ {
			p.prefetchHeader(&members[prefetched])
		}
		name := members[i].Name
		if !strings.HasSuffix(name, suffix) {
			p.skip(format.Skipped{Name: name, Reason: "not a .npy member", NoTensor: true})
			continue
		}
		arrays++
		if err := p.readArray(i); errors.Is(err, format.ErrUnsupported) {
			p.skip(format.Skipped{Name: stem(name), Reason: err.Error(), NoTensor: errors.Is(err, errLayoutName)})
		} else if err != nil {
			return fmt.Errorf("tensor %q: %w", stem(name), err)
		}
	}
	if arrays == 0 && len(members) > 0 {
		return fmt.Errorf("a zip archive with no .npy or data.pkl member (the first is %q); unpack it first: %w", members[0].Name, format.ErrUnsupported)
	}
	return nil
}

func (p *parser) prefetchHeader(member *format.Member) {
	if !strings.HasSuffix(member.Name, suffix) {
		return
	}
	head := int64(storedHeadBytes)
	if member.Codec != format.Stored {
		head = deflatedHeadBytes
	}
	const localHeader = 128 // with a usual extra field
	bounds.WillNeed(p.file, member.Offset, localHeader+int64(len(member.Name))+min(head, member.StoredSize))
}

func (p *parser) skip(entry format.Skipped) {
	p.container.Skipped = append(p.container.Skipped, entry)
}

func (p *parser) readArray(i int) error {
	member := &p.archive.Members[i]
	// The local header must be read now. Keep the result, so that later readers need
	// not read it again.
	start, err := member.Locate(p.file, p.size)
	if err != nil {
		return err
	}
	member.Offset, member.ZipHeader = start, false
	stream, err := p.archive.Open(i)
	if err != nil {
		return err
	}
	defer stream.Close()
	header, err := npyheader.Read(stream, member.Size)
	if err != nil {
		return err
	}
	layout, err := p.readLayout(member, stream, member.Size-header.End)
	if err != nil {
		return err
	}
	tensor, err := header.Tensor(stem(member.Name))
	if err != nil && layoutParts[layout] != nil {
		return errLayoutName
	} else if err != nil {
		return err
	}
	if actual := member.Size - header.End; actual < tensor.Data.Length {
		return bounds.Corruptf("shape %v of %s needs %d bytes, its member holds %d", tensor.Shape, tensor.DType, tensor.Data.Length, actual)
	}
	tensor.Data.Member = int32(i + 1)
	p.container.Tensors = append(p.container.Tensors, tensor)
	return nil
}

var errLayoutName = fmt.Errorf("the name of a sparse layout whose other parts do not match: %w", format.ErrUnsupported)

// readLayout records and returns the text of a format.npy, which may name a sparse
// layout. It ignores the header, which MXNet writes incorrectly.
func (p *parser) readLayout(member *format.Member, stream io.Reader, length int64) (string, error) {
	folder, part := splitPart(stem(member.Name))
	if part != "format" || length > maxLayoutBytes {
		return "", nil
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(stream, text); err != nil {
		return "", err
	}
	p.layouts[folder] = strings.ReplaceAll(string(text), "\x00", "") // as bytes or as UTF-32
	return p.layouts[folder], nil
}
