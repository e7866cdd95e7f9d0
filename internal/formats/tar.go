package formats

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"ndfs/format"
	"ndfs/format/torch"
	"ndfs/internal/errkind"
)

const (
	tarBlock = 512
	// maxTarMembers ends the search of an archive that is a data set, where each member
	// may cost a round trip.
	maxTarMembers = 1000
	// maxNamed is how many members a message names.
	maxNamed = 5
)

func probeTar(head []byte, _ int64) confidence {
	const signatureAt = 257
	if rest := head[min(signatureAt, len(head)):]; bytes.HasPrefix(rest, []byte("ustar\x00")) || bytes.HasPrefix(rest, []byte("ustar  \x00")) {
		return possible
	}
	return no
}

// tarMember is a regular file within a tar archive.
type tarMember struct {
	name         string
	offset, size int64
}

// parseTar reads torch's old format, or else the only container among the members.
func parseTar(file format.File) (*format.Container, error) {
	if container, err := torch.Parse(file.ReaderAt, file.Size); !errors.Is(err, torch.ErrNoPickle) {
		return container, err
	}
	member, others, err := findInTar(file)
	if err != nil {
		return nil, err
	}
	container, err := Parse(member.name, section{file.ReaderAt, member.offset, member.size}, member.size, Options{withinTar: true})
	if err != nil {
		return nil, errkind.WithFileName("member "+member.name, err)
	}
	for i, t := range container.Tensors {
		container.Tensors[i] = moved(t, func(span *format.Span) {
			if span.Member == 0 {
				span.Offset += member.offset
			}
		})
	}
	for i := range container.Members {
		container.Members[i].Offset += member.offset
	}
	if len(others) > 0 {
		container.Warnings = append(container.Warnings, format.Warning{Name: member.name, Reason: "only this member of the tar archive is shown, and not " + someOf(others)})
	}
	return container, nil
}

// findInTar returns the only container, and the names of the other files.
func findInTar(file format.File) (found tarMember, others []string, err error) {
	in := &watchedReader{SectionReader: io.NewSectionReader(file.ReaderAt, 0, file.Size)}
	archive, end := tar.NewReader(in), int64(0)
	for count := 0; ; count++ {
		header, err := archive.Next()
		switch {
		case in.failure != nil:
			return found, nil, in.failure
		case errors.Is(err, io.EOF) && file.Size-end >= tarBlock && found.name == "":
			return found, nil, refuseTar("with no checkpoint among its %d files", len(others))
		case errors.Is(err, io.EOF) && file.Size-end >= tarBlock:
			return found, others, nil
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return found, nil, fmt.Errorf("the tar archive is cut short: at least %d bytes are missing: %w", max(end+tarBlock-file.Size, 1), format.ErrCorrupt)
		case err != nil && !errors.Is(err, tar.ErrInsecurePath): // no name is ever opened
			return found, nil, fmt.Errorf("the tar archive is damaged at offset %d: %w: %w", end, err, format.ErrCorrupt)
		case count == maxTarMembers:
			return found, nil, refuseTar("of more than %d members", maxTarMembers)
		case isSparse(header):
			return found, nil, refuseTar("whose member %s is stored as a sparse file", header.Name)
		}
		member := tarMember{name: path.Clean(header.Name), size: header.Size}
		member.offset, _ = in.Seek(0, io.SeekCurrent) // cannot fail
		if end = member.offset; header.Typeflag != tar.TypeReg {
			continue
		}
		if member.size > file.Size-member.offset {
			return found, nil, fmt.Errorf("the tar archive is cut short in member %s: at least %d bytes are missing: %w",
				member.name, member.size-(file.Size-member.offset), format.ErrCorrupt)
		}
		end += (member.size + tarBlock - 1) / tarBlock * tarBlock
		switch isContainer, err := member.isContainer(file); {
		case err != nil:
			return found, nil, err
		case !isContainer:
			others = append(others, member.name)
		case found.name != "":
			return found, nil, refuseTar("of several containers (%s, %s)", found.name, member.name)
		default:
			found = member
		}
	}
}

func refuseTar(what string, args ...any) error {
	return fmt.Errorf("a tar archive %s; unpack it first: %w", fmt.Sprintf(what, args...), format.ErrUnsupported)
}

func isSparse(header *tar.Header) bool {
	return header.Typeflag == tar.TypeGNUSparse || header.PAXRecords["GNU.sparse.major"] != "" || header.PAXRecords["GNU.sparse.map"] != ""
}

func (m tarMember) isContainer(file format.File) (bool, error) {
	switch name := path.Base(m.name); {
	case strings.HasPrefix(name, "._"): // macOS keeps a file's attributes under such a name
		return false, nil
	case HasContainerEnding(name) || HasFileEnding(name) || isPartOfDCP(name, nil):
		return true, nil
	}
	head := make([]byte, min(m.size, HeadBytes))
	if n, err := file.ReadAt(head, m.offset); n < len(head) {
		return false, err
	}
	// A *.ckpt may be in a format whose signature is weak.
	_, fit := identify(head, m.size)
	return IsContainer(head, m.size) || fit == possible && HasSharedEnding(m.name), nil
}

func someOf(names []string) string {
	if more := len(names) - maxNamed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), more)
	}
	return strings.Join(names, ", ")
}

// watchedReader keeps a failure of the store, which must not pass for damage to the archive.
type watchedReader struct {
	*io.SectionReader
	failure error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.SectionReader.Read(p)
	if err != nil && err != io.EOF { // a wrapped one is the store's
		r.failure = err
	}
	return n, err
}

// section is an io.SectionReader that passes WillNeed and WillHold on.
type section struct {
	file         io.ReaderAt
	offset, size int64
}

func (s section) ReadAt(p []byte, off int64) (int, error) {
	return io.NewSectionReader(s.file, s.offset, s.size).ReadAt(p, off)
}

func (s section) WillNeed(off, n int64) {
	if slow, ok := s.file.(format.Prefetcher); ok && off < s.size {
		slow.WillNeed(s.offset+off, min(n, s.size-off))
	}
}

func (s section) WillHold(n int64) error {
	if bounded, ok := s.file.(interface{ WillHold(n int64) error }); ok {
		return bounded.WillHold(n)
	}
	return nil
}
