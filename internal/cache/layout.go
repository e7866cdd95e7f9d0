package cache

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
)

const (
	// A block is the unit of fetching: small, so that walking headers is cheap.
	blockBytes = 16 << 10
	// A segment is the unit of buffering, locking and eviction.
	segmentBlocks = 64
	segmentBytes  = segmentBlocks * blockBytes

	stampBytes = 8
	sumBytes   = 4
	// An open entry holds a read lock on this byte, so that nobody unlinks it.
	inUseByte = 1 << 62
)

// layout gives the offsets within the file of an object of this size:
//
//	data    the object's bytes, at their own offsets
//	stamps  for each segment, when it was last used (see stamps.go); 0 if it takes no space
//	sums    for each block, its checksum; 0 if it is absent
//	note    one checksummed blob, such as the object's parsed index
//
// A file of zeros is thus a valid, empty entry.
type layout int64

func (l layout) blocks() int64   { return ceilDiv(int64(l), blockBytes) }
func (l layout) segments() int64 { return ceilDiv(int64(l), segmentBytes) }

func (l layout) stampAt(segment int64) int64 { return l.segments()*segmentBytes + segment*stampBytes }
func (l layout) sumAt(block int64) int64     { return l.stampAt(l.segments()) + block*sumBytes }
func (l layout) noteAt() int64               { return l.sumAt(l.segments() * segmentBlocks) }

// bytesOf returns the part of the object that a run of blocks covers.
func (l layout) bytesOf(blocks span) (off, n int64) {
	off = blocks.first * blockBytes
	return off, min(blocks.end*blockBytes, int64(l)) - off
}

// fileName carries the size, so that any process can find an entry's tables.
func fileName(key string, size int64) string {
	digest := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%x-%d", digest[:20], size)
}

func layoutOf(name string) (layout, bool) {
	_, digits, _ := strings.Cut(name, "-")
	size, err := strconv.ParseInt(digits, 10, 62)
	return layout(size), err == nil && size >= 0
}
