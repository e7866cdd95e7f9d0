package accel

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

func (e *entry) idle() bool { return e.Leases == 0 && !e.Held }

// reserve adds an entry for a new copy and charges it to the budget, with one
// lease for the uploader. It returns nil if the copy exists already. If the copy
// cannot fit, it fails without evicting anything.
func (s *Stager) reserve(id ID, size, budget int64) (*entry, error) {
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
	e := &entry{Copy: Copy{ID: id, Bytes: size, Leases: 1}, uploadDone: make(chan struct{})}
	s.entries = append(s.entries, e)
	return e, nil
}

// usage returns the bytes of a device's copies. The caller holds s.mu.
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

// evict frees at least n bytes of idle copies if it can, the least recently used
// first. The caller holds s.mu.
func (s *Stager) evict(device UUID, n int64) {
	for n > 0 {
		var oldest *entry
		for _, e := range s.entries {
			if e.Device == device && e.idle() && (oldest == nil || e.lastUsed.Before(oldest.lastUsed)) {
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

// evictForSpace evicts n bytes although the budget is not exceeded. It is used
// when other programs have filled the device. If fewer than n bytes are idle, it
// evicts nothing and reports false.
func (s *Stager) evictForSpace(device UUID, n int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, idle := s.usage(device); idle < n {
		return false
	}
	s.evict(device, n)
	return true
}

func bytesText(n int64) string { return humanize.IBytes(uint64(n)) }
