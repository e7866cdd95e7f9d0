package spool

import (
	"slices"
	"sort"
)

// ranges is a set of offsets. Its ranges are in order, and no two touch.
type ranges []struct{ start, end int64 }

func (r *ranges) add(start, end int64) {
	if start == end {
		return
	}
	all := *r
	first := sort.Search(len(all), func(i int) bool { return all[i].end >= start })
	after := sort.Search(len(all), func(i int) bool { return all[i].start > end })
	if first < after {
		start, end = min(start, all[first].start), max(end, all[after-1].end)
	}
	*r = slices.Replace(all, first, after, struct{ start, end int64 }{start, end})
}

// cut removes all offsets from end on.
func (r *ranges) cut(end int64) {
	all := *r
	all = all[:sort.Search(len(all), func(i int) bool { return all[i].start >= end })]
	if last := len(all) - 1; last >= 0 {
		all[last].end = min(all[last].end, end)
	}
	*r = all
}

// prefix returns the first offset that is not in the set.
func (r *ranges) prefix() int64 {
	if all := *r; len(all) > 0 && all[0].start == 0 {
		return all[0].end
	}
	return 0
}
