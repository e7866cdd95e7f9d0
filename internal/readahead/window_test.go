package readahead

import (
	"slices"
	"testing"

	"ndfs/internal/extent"
)

// announced returns the ranges that a pattern of reads makes a window announce.
func announced(read func(*Window)) (ranges [][2]int64) {
	read(NewWindow(extent.Computed(1<<30, nil, func(off, n int64) { ranges = append(ranges, [2]int64{off, off + n}) })))
	return ranges
}

func TestReadahead(t *testing.T) {
	const block = 1 << 20
	scattered := announced(func(ahead *Window) {
		for i := range int64(100) {
			ahead.Observe(i*37%101*10*block, 4096)
		}
	})
	if len(scattered) > 0 {
		t.Errorf("scattered reads announced %v", scattered)
	}
	inOrder := announced(func(ahead *Window) {
		ahead.Start()
		for i := range int64(1024) {
			ahead.Observe((i^1)*block, block) // the kernel swaps some
		}
	})
	reached := int64(0)
	for _, r := range inOrder {
		if r[0] > reached {
			t.Fatalf("a gap at %d in %v", reached, inOrder)
		}
		reached = max(reached, r[1])
	}
	if reached != 1<<30 || len(inOrder) > 40 || !slices.Contains(inOrder, [2]int64{0, 64 * block}) {
		t.Errorf("a reader in order announced %v", inOrder)
	}
}
