package cache

import (
	"iter"
	"math/bits"
)

// span is a half-open run of blocks or of segments.
type span struct{ first, end int64 }

func blocksOf(off, n int64) span { return span{off / blockBytes, ceilDiv(off+n, blockBytes)} }

func (s span) len() int64 { return max(s.end-s.first, 0) }

// segments returns the segments that a run of blocks touches.
func (s span) segments() span { return span{s.first / segmentBlocks, ceilDiv(s.end, segmentBlocks)} }

// hull returns the shortest span that covers both. An empty span adds nothing.
func (s span) hull(other span) span {
	if s.len() == 0 {
		return other
	}
	return span{min(s.first, other.first), max(s.end, other.end)}
}

// mask has a bit for each block of one segment.
type mask uint64

func (m mask) count() int64 { return int64(bits.OnesCount64(uint64(m))) }

// in returns those of the blocks that lie in a segment.
func (s span) in(segment int64) mask {
	first, end := max(s.first-segment*segmentBlocks, 0), min(s.end-segment*segmentBlocks, segmentBlocks)
	if first >= end {
		return 0
	}
	return ^mask(0) >> (segmentBlocks - (end - first)) << first
}

// bySegment yields each segment that the blocks touch, with its share of them.
func (s span) bySegment() iter.Seq2[int64, mask] {
	return func(yield func(int64, mask) bool) {
		for segment := s.first / segmentBlocks; s.len() > 0 && segment*segmentBlocks < s.end; segment++ {
			if !yield(segment, s.in(segment)) {
				return
			}
		}
	}
}

// blockSet is a set of an object's blocks, by segment.
type blockSet map[int64]mask

func (set blockSet) has(block int64) bool {
	return set[block/segmentBlocks]&(1<<(block%segmentBlocks)) != 0
}

func (set blockSet) add(segment int64, blocks mask) {
	if blocks != 0 {
		set[segment] |= blocks
	}
}

func (set blockSet) remove(segment int64, blocks mask) {
	if set[segment] &^= blocks; set[segment] == 0 {
		delete(set, segment)
	}
}

// runs yields the longest runs of the set's blocks that lie within a span.
func (set blockSet) runs(within span) iter.Seq[span] {
	return func(yield func(span) bool) {
		var run span
		for segment, inSpan := range within.bySegment() {
			for left := uint64(set[segment] & inSpan); left != 0; {
				skipped := bits.TrailingZeros64(left)
				length := bits.TrailingZeros64(^(left >> skipped))
				first := segment*segmentBlocks + int64(skipped)
				if first != run.end {
					if run.len() > 0 && !yield(run) {
						return
					}
					run.first = first
				}
				run.end = first + int64(length)
				left &^= 1<<(skipped+length) - 1
			}
		}
		if run.len() > 0 {
			yield(run)
		}
	}
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

// set returns the span's blocks as a set.
func (s span) set() blockSet {
	set := make(blockSet)
	for segment, part := range s.bySegment() {
		set[segment] = part
	}
	return set
}

// covers reports whether the set has all of a span.
func (set blockSet) covers(s span) bool {
	for segment, part := range s.bySegment() {
		if part&^set[segment] != 0 {
			return false
		}
	}
	return true
}
