package archive

import (
	"context"
	"fmt"
	"hash/crc32"

	"ndfs/format"
	"ndfs/internal/errkind"
	"ndfs/internal/extent"
	"ndfs/internal/readahead"
)

// Verify reads the whole member, and checks its length and any checksum.
func (m Member) Verify(ctx context.Context) error {
	if m.Codec == format.Literal {
		return nil
	} else if m.Codec != format.Stored {
		return m.Inflater().check(ctx)
	}
	found, err := CRC32(ctx, m.Stored(), func(int64) {})
	if err != nil {
		return err
	}
	return errkind.WithFileName(m.URL, checkCRC(m.Member, found))
}

func checkCRC(member *format.Member, found uint32) error {
	if member.HasCRC32 && found != member.CRC32 {
		return fmt.Errorf("member %q: expected CRC-32 %08x, found %08x: %w", member.Name, member.CRC32, found, format.ErrCorrupt)
	}
	return nil
}

// CRC32 returns the checksum of an extent. Unlike a copy to io.Discard, it touches
// every byte, and so finds those that a disk cannot deliver.
func CRC32(ctx context.Context, e extent.Extent, progress func(n int64)) (sum uint32, err error) {
	err = readahead.Stream(ctx, e, func(piece []byte) error {
		sum = crc32.Update(sum, crc32.IEEETable, piece)
		progress(int64(len(piece)))
		return nil
	})
	return sum, err
}
