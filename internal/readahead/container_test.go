package readahead

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// model is a container of 100 tensors of 10 MiB, after a header.
type model struct {
	*Container
	tensors   []Range
	soon, all log
	tooLarge  bool
}

func newModel() *model {
	m := new(model)
	for i := range int64(100) {
		m.tensors = append(m.tensors, Range{1000 + i*10*mib, 10 * mib})
	}
	m.Container = NewContainer(m, m.tensors[99].end())
	return m
}

func (m *model) WillNeed(r Range) { m.soon = append(m.soon, r) }
func (m *model) MayNeed(r Range)  { m.all = append(m.all, r) }
func (m *model) Fit() bool        { return !m.tooLarge }

// read opens tensors as files, and reads them.
func (m *model) read(positions ...int) {
	for _, i := range positions {
		w := NewWindow(new(log).extent(m.tensors[i].Length + 128))
		m.OpenTensor(m.tensors[i], w)
		w.Observe(0, m.tensors[i].Length)
	}
}

func TestALookAtTensorsFetchesNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel()
		for i := range 10 {
			m.read(i*7, 99-i, i*7)
			time.Sleep(loadPause + time.Second)
		}
		if len(m.soon)+len(m.all) > 0 {
			t.Errorf("announced %v and %v", m.soon, m.all)
		}
	})
}

func TestALoadInStoredOrderIsStreamed(t *testing.T) {
	m := newModel()
	for i := range 100 {
		if i > 3 && !m.soon.covers(m.tensors[i^1].Offset) || m.soon.end() > m.tensors[i].end()+maxWindow+10*mib {
			t.Fatalf("before tensor %d, these were announced: %v", i, m.soon)
		}
		m.read(i ^ 1) // a weight before its bias
	}
	if len(m.all) > 0 {
		t.Errorf("kept %v", m.all)
	}
}

func TestALoadInAnotherOrderFetchesAllThatFits(t *testing.T) {
	m := newModel()
	if m.read(50, 3, 97); m.all.end() != m.size || len(m.soon) > 0 {
		t.Errorf("announced %v and %v", m.soon, m.all)
	}
	m = newModel()
	m.tooLarge = true
	if m.read(50, 3, 97, 20); len(m.soon)+len(m.all) > 0 {
		t.Errorf("without room, announced %v and %v", m.soon, m.all)
	}
	if m.read(21, 22); !m.soon.covers(m.tensors[23].Offset) {
		t.Errorf("a run after a jump announced %v", m.soon)
	}
}

func TestAMappedContainerTellsATensorFromALoad(t *testing.T) {
	m := newModel()
	var own log
	w := NewContainerWindow(own.extent(m.size), func() *Layout { return &Layout{m.Container, m.tensors} })
	touch := func(r Range) {
		for off := r.Offset - KernelBytes/2; off < r.end()+KernelBytes; off += mib {
			w.ObservePages(max(off, 0), mib)
		}
	}
	touch(Range{0, 1000})
	touch(m.tensors[40])
	if len(m.soon)+len(m.all) > 0 || own.end() > m.tensors[41].end() {
		t.Errorf("the header and one tensor announced %v, %v and %v", own, m.soon, m.all)
	}
	touch(m.tensors[80])
	if touch(m.tensors[10]); m.all.end() != m.size {
		t.Errorf("three tensors announced %v", m.all)
	}
}

func TestTouchingEachTensorFetchesTheNextStarts(t *testing.T) {
	const around = 256 << 10
	m := newModel()
	w := NewContainerWindow(new(log).extent(m.size), func() *Layout { return &Layout{m.Container, m.tensors} })
	for i, tensor := range m.tensors {
		if i > 1 && !m.soon.covers(tensor.Offset) {
			t.Fatalf("the start of tensor %d was not announced", i)
		}
		w.ObservePages(max(tensor.Offset-around/2, 0), around)
	}
	if len(m.soon) >= len(m.tensors) || slices.ContainsFunc(m.soon, func(r Range) bool { return r.Length > around }) || len(m.all) > 0 {
		t.Errorf("announced %v and %v", m.soon, m.all)
	}
}

func TestSlicesOfAPlainContainerMakeNoLoad(t *testing.T) {
	m := newModel()
	w := NewContainerWindow(new(log).extent(m.size), func() *Layout { return &Layout{m.Container, m.tensors} })
	for _, tensor := range m.tensors {
		w.Observe(tensor.end()-mib, mib)
	}
	if len(m.soon)+len(m.all) > 0 {
		t.Errorf("announced %v and %v", m.soon, m.all)
	}
}

// slowFiles runs a function during each announcement, as if its disk took that long.
type slowFiles struct{ meanwhile func() }

func (s slowFiles) WillNeed(Range) { s.meanwhile() }
func (s slowFiles) MayNeed(Range)  { s.meanwhile() }
func (slowFiles) Fit() bool        { return true }

func TestAnAnnouncementHoldsUpNoOtherReader(t *testing.T) {
	for _, plain := range []bool{false, true} {
		for _, order := range [][]int{{1, 2, 3, 4, 5}, {50, 3, 97, 20}} {
			m, w, announced := newModel(), new(Window), false
			m.files = slowFiles{func() {
				announced = true
				for _, lock := range []*sync.Mutex{&m.mu, &w.mu} {
					if !lock.TryLock() {
						t.Fatalf("plain=%t, tensors %v: a lock is held", plain, order)
					}
					lock.Unlock()
				}
			}}
			w = NewContainerWindow(new(log).extent(m.size), func() *Layout { return &Layout{m.Container, m.tensors} })
			for _, i := range order {
				if tensor := m.tensors[i]; plain {
					w.Observe(tensor.Offset, tensor.Length)
				} else {
					w = NewWindow(new(log).extent(tensor.Length))
					m.OpenTensor(tensor, w)
					w.Observe(0, tensor.Length)
				}
			}
			if !announced {
				t.Errorf("plain=%t, tensors %v: nothing was announced", plain, order)
			}
		}
	}
}
