package cache

import (
	"encoding/binary"
	"hash/crc32"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum is never 0, which marks an absent block.
func checksum(data []byte) uint32 { return max(crc32.Checksum(data, castagnoli), 1) }

// sums is a run of block checksums, as stored.
type sums []byte

func (s sums) at(i int64) uint32 { return binary.LittleEndian.Uint32(s[i*sumBytes:]) }

// present returns the blocks that have a checksum, given the first one's number.
func (s sums) present(first int64) blockSet {
	set := make(blockSet)
	for segment, part := range (span{first, first + int64(len(s))/sumBytes}).bySegment() {
		for bit := range int64(segmentBlocks) {
			if part&(1<<bit) != 0 && s.at(segment*segmentBlocks+bit-first) == 0 {
				part &^= 1 << bit
			}
		}
		set.add(segment, part)
	}
	return set
}

// summer makes the checksums of blocks that come in pieces of any length.
type summer struct {
	done sums
	// The current block has this many bytes, and this CRC, so far.
	length int
	crc    uint32
}

func (s *summer) add(data []byte) {
	for len(data) > 0 {
		n := min(len(data), blockBytes-s.length)
		s.crc, s.length, data = crc32.Update(s.crc, castagnoli, data[:n]), s.length+n, data[n:]
		if s.length == blockBytes {
			s.finish()
		}
	}
}

// finish ends the current block, and returns all the checksums.
func (s *summer) finish() sums {
	if s.length > 0 {
		s.done = binary.LittleEndian.AppendUint32(s.done, max(s.crc, 1))
		s.length, s.crc = 0, 0
	}
	return s.done
}
