package hdfs

import (
	"sync"
	"time"
)

// skipLife covers the pause before the attempt that follows a stall. Requests that gave
// up make no such attempt, and their skips must not keep others from a node that is back.
const skipLife = 2 * time.Second

// stalledNodes makes one dial of an address fail for each recent stall at that address.
// The library then tries the next replica or namenode. If there is no other, only
// one attempt is lost. All the clients of a pool share it. The zero value is ready.
type stalledNodes struct {
	mu sync.Mutex
	// stalls has the times of those that no dial has answered for, oldest first.
	stalls map[string][]time.Time
}

func (s *stalledNodes) add(address string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stalls == nil {
		s.stalls = make(map[string][]time.Time)
	}
	s.stalls[address] = append(s.stalls[address], time.Now())
}

func (s *stalledNodes) take(address string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, stalled := range s.stalls[address] {
		if time.Since(stalled) < skipLife {
			s.stalls[address] = s.stalls[address][i+1:]
			return true
		}
	}
	delete(s.stalls, address)
	return false
}
