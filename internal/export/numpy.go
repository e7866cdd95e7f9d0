package export

import (
	"archive/zip"
	"context"
	"fmt"
	"io"
	"math"
	"strings"
	"unicode/utf8"

	"ndfs/format"
	"ndfs/internal/extent"
	"ndfs/internal/readahead"
	"ndfs/internal/view"
)

// The fixed parts of a zip file.
const (
	localHeaderBytes    = 30
	descriptorBytes     = 16
	descriptor64Bytes   = 24
	directoryEntryBytes = 46
	directoryEndBytes   = 22

	// An extra field that readers pass over, as Android's zipalign uses.
	paddingTag      = 0xD935
	minPaddingBytes = 6
)

func only(c Contents, ext string) (Tensor, error) {
	if len(c.Tensors) != 1 {
		return Tensor{}, fmt.Errorf("a .%s file holds one tensor, not %d: name one, join them, or save them as .npz or .safetensors", ext, len(c.Tensors))
	}
	return c.Tensors[0], nil
}

func layoutNpy(c Contents) (extent.Extent, error) {
	t, err := only(c, "npy")
	if err != nil {
		return extent.Extent{}, err
	}
	return openNpy(t)
}

// openNpy refuses a packed type, which would come back as bytes of another shape.
func openNpy(t Tensor) (extent.Extent, error) {
	if t.View.DType().Kind() == format.KindPacked {
		return extent.Extent{}, t.refuseType("a NumPy file")
	}
	return t.open(view.Npy)
}

// npz is an archive as numpy.savez writes it, but with its data aligned.
type npz struct {
	headers []zip.FileHeader
	// members is all of them as one extent, so that readahead crosses from each
	// to the next.
	members extent.Extent
}

func planNpz(c Contents) (File, error) {
	archive := npz{headers: make([]zip.FileHeader, len(c.Tensors))}
	members := make([]extent.Extent, len(c.Tensors))
	offset, directory := int64(0), int64(directoryEndBytes)
	for i, t := range c.Tensors {
		name := t.Name + ".npy"
		if !c.Named {
			name = fmt.Sprintf("arr_%d.npy", i)
		}
		if len(name) > math.MaxUint16 || !utf8.ValidString(name) || strings.ContainsRune(name, 0) {
			return File{}, t.refuse("an npz file cannot hold that name")
		}
		var err error
		if members[i], err = openNpy(t); err != nil {
			return File{}, err
		}
		offset += localHeaderBytes + int64(len(name))
		extra := padding(offset)
		archive.headers[i] = zip.FileHeader{Name: name, Extra: extra, UncompressedSize64: uint64(members[i].Length)}
		offset += int64(len(extra)) + members[i].Length + descriptorSize(members[i].Length)
		directory += directoryEntryBytes + int64(len(name)+len(extra))
	}
	var err error
	archive.members, err = join(members...)
	return File{offset + directory, archive.write}, err
}

// padding returns an extra field that, put at offset, aligns what follows.
func padding(offset int64) []byte {
	field := make([]byte, minPaddingBytes+(-offset-minPaddingBytes)&(dataAlignment-1))
	le.PutUint16(field, paddingTag)
	le.PutUint16(field[2:], uint16(len(field)-4))
	le.PutUint16(field[4:], dataAlignment)
	return field
}

func descriptorSize(member int64) int64 {
	if member >= math.MaxUint32 {
		return descriptor64Bytes
	}
	return descriptorBytes
}

func (z npz) write(ctx context.Context, w io.Writer) error {
	archive := zip.NewWriter(w)
	var member io.Writer
	var next int
	var left uint64 // of the current member
	err := readahead.Stream(ctx, z.members, func(piece []byte) (err error) {
		for len(piece) > 0 && err == nil {
			if left == 0 {
				header := z.headers[next]
				next, left = next+1, header.UncompressedSize64
				if member, err = archive.CreateHeader(&header); err != nil {
					return err
				}
			}
			n := min(left, uint64(len(piece)))
			_, err = member.Write(piece[:n])
			piece, left = piece[n:], left-n
		}
		return err
	})
	if err != nil {
		return err
	}
	return archive.Close()
}
