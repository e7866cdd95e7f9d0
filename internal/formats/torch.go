package formats

import (
	"bytes"
	"errors"
	"io"
	"regexp"

	"ndfs/format"
	"ndfs/format/npz"
	"ndfs/format/torch"
)

// torchMember matches the names that PyTorch gives the members of a zip.
var torchMember = regexp.MustCompile(`data\.pkl|/(version|byteorder|\.format_version|data/\w+)`)

func probeTorch(head []byte, _ int64) confidence {
	switch {
	case !torch.Match(head) && isPickle(head):
		return possible
	case !torch.Match(head):
		return no
	case bytes.HasPrefix(head, []byte("PK")) && !torchMember.Match(head):
		return possible
	}
	return certain
}

func parseTorchOrNpz(file io.ReaderAt, size int64) (*format.Container, error) {
	container, err := torch.Parse(file, size)
	if errors.Is(err, torch.ErrNoPickle) {
		return npz.Parse(file, size)
	}
	return container, err
}
