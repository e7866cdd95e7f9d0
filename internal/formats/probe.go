package formats

import (
	"regexp"

	"ndfs/format/idx"
	"ndfs/format/npz"
	"ndfs/format/safetensors"
)

// torchMember matches the names that PyTorch gives the members of a zip.
var torchMember = regexp.MustCompile(`data\.pkl|/(version|byteorder|\.format_version|data/\w+)`)

// Recognises reports whether a file that starts with head, of HeadBytes or the
// whole file, is meant to be a container. It serves names such as *.bin, which
// any file may have, so a weak signature is not enough.
func Recognises(head []byte, size int64) bool {
	switch {
	case safetensors.Match(head), IsRecordIO(head):
		return true
	case string(head[:min(len(head), 2)]) == "PK":
		return npz.Match(head) || bySignature(head) != nil && torchMember.Match(head)
	case idx.Match(head):
		return idx.Fits(head, size)
	case bySignature(head) != nil:
		return true
	}
	_, err := parseLoneLegacy(paddedHead(head), size)
	return err == nil
}

// paddedHead stands in for a file of which only the header matters.
type paddedHead []byte

func (h paddedHead) ReadAt(p []byte, off int64) (int, error) {
	clear(p)
	copy(p, h[min(off, int64(len(h))):])
	return len(p), nil
}
