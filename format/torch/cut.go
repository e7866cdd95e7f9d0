package torch

import (
	"errors"
	"io"
	"math"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/ziparchive"
)

// describeTruncation returns a more exact error for a truncated archive, if it
// can. The pickle is the first member, so it usually survives. It gives the size
// of every storage and the tensor that uses it.
func describeTruncation(file io.ReaderAt, size int64, cut *ziparchive.CutError) error {
	z, err := openZip(file, size, cut.Whole)
	if err != nil {
		return cut
	}
	c, err := z.checkpoint()
	if errors.Is(err, format.ErrCorrupt) {
		return cut
	} else if err != nil {
		return err
	}
	byMember := make(map[string]*storage, len(c.inOrder))
	for _, s := range c.inOrder {
		byMember[z.folder+storageFolder+s.key] = s
	}
	err = ziparchive.FindCut(file, size, func(name string) (int64, bool) {
		if s := byMember[name]; s != nil {
			return s.at.Length, true
		}
		return 0, false
	})
	if cut, ok := errors.AsType[*ziparchive.CutError](err); ok && byMember[cut.Member] != nil {
		return cutShort(byMember[cut.Member], missingBytes(cut, byMember))
	}
	return err
}

// missingBytes returns the missing bytes of the truncated storage, plus the sizes
// of all the storages after it.
func missingBytes(cut *ziparchive.CutError, byMember map[string]*storage) int64 {
	seen := map[string]bool{cut.Member: true}
	for _, member := range cut.Whole.Members {
		seen[member.Name] = true
	}
	missing := cut.Missing
	for name, s := range byMember {
		if !seen[name] {
			missing = cappedSum(missing, s.at.Length)
		}
	}
	return missing
}

// cappedSum adds a storage's length to a total, and never overflows.
func cappedSum(total, length int64) int64 { return min(total+length, math.MaxInt64/2) }

func cutShort(in *storage, missing int64) error {
	return bounds.Corruptf("the file is cut short in %v: at least %d bytes are missing", in, missing)
}
