package catalog

import (
	"context"

	"ndfs/format"
	"ndfs/internal/archive"
	"ndfs/internal/extent"
)

// Bytes returns the total size of the container's files.
func (ix *Index) Bytes() (total int64) {
	for _, file := range ix.Files {
		total += file.Size
	}
	return total
}

// Verify reads every byte of the container, and calls progress with the size of each
// piece. Then it checks each archive member.
func (ix *Index) Verify(ctx context.Context, progress func(n int64)) error {
	reader := ix.Open()
	defer reader.Close()
	files := make([]extent.Extent, len(ix.Files))
	for i, file := range ix.Files {
		files[i] = reader.Locate(format.Span{File: int32(i), Length: file.Size})
		if _, err := archive.CRC32(ctx, files[i], progress); err != nil {
			return err
		}
	}
	for i := range ix.Members {
		member := &ix.Members[i]
		stored := ix.member(int32(i), files[member.File])
		verify := stored.Verify
		if member.Nested != nil {
			verify = (&nestedTensor{reader: reader, member: stored}).verify
		}
		if err := verify(ctx); err != nil {
			return err
		}
	}
	return reader.Check()
}

// Checksums returns the number of checksums that Verify checks.
func (ix *Index) Checksums() (count int) {
	for i := range ix.Members {
		if member := &ix.Members[i]; member.HasCRC32 || member.Codec == format.Gzip || member.Nested != nil && !member.Nested.Shared {
			count++
		}
	}
	return count
}
