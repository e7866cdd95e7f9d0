package accel

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

func (e *entry) idle() bool { return e.Leases == 0 && !e.Held }

// admit charges a new copy to the budget, with one lease for its uploader. It
// returns nil if the copy exists. A copy that cannot fit evicts nothing.
func (s *Stager) admit(id ID, size, budget int64) (*entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.find(id) != nil {
		return nil, nil
	}
	busy, idle := s.usage(id.Device)
	if size > budget-busy {
		return nil, fmt.Errorf("it needs %s of device memory, but the budget is %s, and %s of that is staged or in use",
			bytesText(size), bytesText(budget), bytesText(busy))
	}
	s.evict(id.Device, busy+idle+size-budget)
	e := &entry{Copy: Copy{ID: id, Bytes: size, Leases: 1}, settled: make(chan struct{})}
	s.entries = append(s.entries, e)
	return e, nil
}

func (s *Stager) usage(device UUID) (busy, idle int64) {
	for _, e := range s.entries {
		switch {
		case e.Device != device:
		case e.idle():
			idle += e.Bytes
		default:
			busy += e.Bytes
		}
	}
	return busy, idle
}

// evict frees idle copies, the longest idle first, until they come to n bytes.
func (s *Stager) evict(device UUID, n int64) {
	for n > 0 {
		var oldest *entry
		for _, e := range s.entries {
			if e.Device == device && e.idle() && (oldest == nil || e.used.Before(oldest.used)) {
				oldest = e
			}
		}
		if oldest == nil {
			return
		}
		n -= oldest.Bytes
		s.remove(oldest)
	}
}

// yield evicts n bytes that are within the budget, because other programs have
// filled the device. It reports false, and evicts nothing, if it has not that many.
func (s *Stager) yield(device UUID, n int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, idle := s.usage(device); idle < n {
		return false
	}
	s.evict(device, n)
	return true
}

func bytesText(n int64) string { return humanize.IBytes(uint64(n)) }
