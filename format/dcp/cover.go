package dcp

import (
	"maps"
	"slices"

	"ndfs/format/internal/bounds"
)

// maxSplitAxes bounds the work for one chunk, which doubles with each axis that it does
// not reach the end of.
const maxSplitAxes = 8

// withoutCopies sorts the chunks, and keeps the first of those that hold the same box.
func withoutCopies(chunks []chunk) []chunk {
	slices.SortStableFunc(chunks, func(a, b chunk) int { return slices.Compare(a.corner, b.corner) })
	return slices.CompactFunc(chunks, func(a, b chunk) bool { return slices.Equal(a.corner, b.corner) && slices.Equal(a.shape, b.shape) })
}

// checkCover checks that every element is in exactly one chunk. The chunks lie within
// the shape, and none is empty.
//
// Comparing them in pairs would be too slow for thousands of ranks. Instead, a box is
// written as a signed sum over its corners, each of which stands for all that lies at or
// beyond it on every axis. Such a sum is unique, so the chunks fit exactly if all their
// corners cancel but the origin.
func checkCover(shape []int64, chunks []chunk) error {
	type corner struct{ position, sign int64 }
	var covered int64
	sums, total := map[int64]int64{0: -1}, volume(shape)
	for _, c := range chunks {
		corners, stride := []corner{{0, 1}}, total
		for axis, length := range shape {
			stride /= length
			for i := range corners {
				corners[i].position += c.corner[axis] * stride
				if c.corner[axis]+c.shape[axis] < length {
					corners = append(corners, corner{corners[i].position + c.shape[axis]*stride, -corners[i].sign})
				}
			}
			if len(corners) > 1<<maxSplitAxes {
				return bounds.Limit(maxSplitAxes+1, maxSplitAxes, "axes or more along which it is split")
			}
		}
		for _, k := range corners {
			sums[k.position] += k.sign
		}
		covered = min(covered+volume(c.shape), total)
	}
	maps.DeleteFunc(sums, func(_, sum int64) bool { return sum == 0 })
	switch {
	case covered < total:
		return bounds.Corruptf("its chunks hold only %d of the %d elements of shape %v, so a rank's part is missing", covered, total, shape)
	case total > 0 && len(sums) > 0:
		return bounds.Corruptf("its chunks overlap")
	}
	return nil
}

// volume cannot overflow for a shape that format.ByteSize accepts.
func volume(shape []int64) int64 {
	elements := int64(1)
	for _, length := range shape {
		elements *= length
	}
	return elements
}
