package readahead

import (
	"testing"

	"ndfs/internal/extent"
)

const mib = 1 << 20

// log records announcements.
type log []Range

func (l *log) extent(size int64) extent.Extent {
	return extent.Computed(size, nil, func(off, n int64) { *l = append(*l, Range{off, n}) })
}

func (l log) covers(off int64) bool {
	for _, r := range l {
		if r.Offset <= off && off < r.end() {
			return true
		}
	}
	return false
}

func (l log) end() (end int64) {
	for _, r := range l {
		end = max(end, r.end())
	}
	return end
}

func TestScatteredReadsAnnounceNothing(t *testing.T) {
	var announced log
	w := NewWindow(announced.extent(1 << 30))
	for i := range int64(100) {
		w.Observe(i*37%101*10*mib, 4096)
	}
	if len(announced) > 0 {
		t.Errorf("announced %v", announced)
	}
}

func TestAReaderInOrderIsAlwaysExpected(t *testing.T) {
	var announced log
	w := NewWindow(announced.extent(1 << 30))
	w.Start()
	for i := range int64(1024) {
		off := (i ^ 1) * mib // the kernel swaps some
		if !announced.covers(off) || announced.end() > off+2*mib+maxWindow {
			t.Fatalf("at %d, these were announced: %v", off, announced)
		}
		w.ObservePages(off, mib)
	}
	if len(announced) > 80 {
		t.Errorf("%d announcements", len(announced))
	}
}

func TestThreadsOfOneFileEachHaveARun(t *testing.T) {
	const threads, share = 8, 100 * mib
	var announced log
	w := NewWindow(announced.extent(threads * share))
	for step := int64(0); step < share; step += mib {
		for thread := range int64(threads) {
			off := thread*share + step
			if step > 0 && !announced.covers(off) {
				t.Fatalf("thread %d was not expected at %d", thread, off)
			}
			w.Observe(off, mib)
		}
	}
}

func TestTheKernelsOwnReadaheadEarnsNothing(t *testing.T) {
	var announced log
	w := NewWindow(announced.extent(1 << 30))
	for off := int64(0); off < KernelBytes; off += mib {
		w.ObservePages(off, mib)
	}
	if len(announced) > 0 {
		t.Errorf("one fault announced %v", announced)
	}
}
