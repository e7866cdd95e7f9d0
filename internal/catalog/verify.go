package catalog

import (
	"context"
	"hash/crc32"

	"ndfs/format"
	"ndfs/internal/extent"
)

// Bytes returns the size of the container's files together.
func (ix *Index) Bytes() (total int64) {
	for _, file := range ix.Files {
		total += file.Size
	}
	return total
}

// Verify reads every byte of the container, telling progress of each piece, and
// then checks each member. It returns how many checksums there were.
func (ix *Index) Verify(ctx context.Context, progress func(n int64)) (checksums int, err error) {
	reader := ix.Open()
	defer reader.Close()
	files := make([]extent.Extent, len(ix.Files))
	for i, file := range ix.Files {
		files[i] = reader.Locate(format.Span{File: int32(i), Length: file.Size})
		if _, err := Sum(ctx, files[i], progress); err != nil {
			return 0, err
		}
	}
	for i := range ix.Members {
		member := &ix.Members[i]
		if err := ix.verifyMember(ctx, member, ix.storedBytes(int32(i), files[member.File])); err != nil {
			return 0, err
		}
		if member.HasCRC32 || member.Codec == format.Gzip {
			checksums++
		}
	}
	return checksums, reader.Check()
}

func (ix *Index) verifyMember(ctx context.Context, member *format.Member, stored extent.Extent) error {
	file := ix.Files[member.File]
	if member.Codec != format.Stored {
		z := &inflater{archive: ix.catalog.URL(file.Path), member: member, stored: stored}
		return z.check(ctx)
	}
	found, err := Sum(ctx, stored, func(int64) {})
	if err != nil {
		return err
	}
	return ix.catalog.blame(file, checkCRC(member, found))
}

// Sum returns the CRC-32 of an extent. Unlike a copy to io.Discard, it touches
// every byte, and so finds those that a disk cannot deliver.
func Sum(ctx context.Context, e extent.Extent, progress func(n int64)) (sum uint32, err error) {
	err = e.Stream(ctx, func(piece []byte) error {
		sum = crc32.Update(sum, crc32.IEEETable, piece)
		progress(int64(len(piece)))
		return nil
	})
	return sum, err
}
