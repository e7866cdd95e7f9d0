package cache

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	usageName = "usage"
	// overhead covers the tables and the file system's own blocks for a range.
	overhead = 16 << 10
	// After eviction finds too little, nobody looks again for this long.
	evictionPause = 100 * time.Millisecond
	// usageLockWait allows for another process's eviction.
	usageLockWait = 2 * time.Second
)

// space keeps the directory under its limit, together with other processes.
//
// Space is allocated before it is written, so the file system's own count is
// the truth, or where it cannot allocate, lacks only the writes under way. The
// usage file holds a running total, which saves counting until the limit is near,
// and its lock orders all allocation and eviction.
type space struct {
	dir   string
	limit int64
	// hasHoles is false on a file system that cannot free a part of a file.
	hasHoles bool
	// capacity is the limit, or less while the disk is full.
	capacity atomic.Int64

	mu          sync.Mutex
	usage       *os.File
	pausedUntil time.Time
	// stuck is set from a wait for the lock that timed out until the lock is next
	// taken. Meanwhile nobody waits for it.
	stuck bool
}

func openSpace(dir string, limit int64) (*space, error) {
	s := &space{dir: dir, limit: limit}
	if err := s.create(); err != nil {
		return nil, err
	}
	s.hasHoles = makesHoles(s.usage)
	if s.limit == 0 {
		var disk unix.Statfs_t
		if err := unix.Statfs(dir, &disk); err != nil {
			return nil, errors.Join(err, s.close())
		}
		_, used, _ := s.scan() // the recount meets any error again
		s.limit = (int64(disk.Bavail)*disk.Bsize + used) / 2
	}
	// The recount mends a total that a crash left too high. So does any eviction,
	// so it is not worth a long wait.
	err := s.lockedWithin(rangeLockWait, func() error {
		_, used, err := s.scan()
		if used > s.limit {
			used, err = s.evict(s.limit)
		}
		if err == nil {
			s.setUsed(used)
		}
		return err
	})
	if err != nil && !errors.Is(err, errLocked) {
		return nil, errors.Join(err, s.close())
	}
	s.stuck = false // that short wait shows nothing
	s.capacity.Store(s.limit)
	return s, nil
}

// create makes the directory and opens its usage file.
func (s *space) create() error {
	if err := makePrivate(s.dir); err != nil {
		return err
	}
	usage, err := os.OpenFile(filepath.Join(s.dir, usageName), os.O_RDWR|os.O_CREATE, 0o600)
	if err == nil {
		s.usage = usage
	}
	return err
}

// restore makes the directory anew if someone has deleted it.
func (s *space) restore() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.usage
	var stat unix.Stat_t
	if err := unix.Fstat(int(old.Fd()), &stat); err != nil || stat.Nlink > 0 {
		return err
	}
	if err := s.create(); err != nil {
		return err
	}
	return old.Close()
}

func (s *space) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.usage.Close()
}

// usedBytes returns the bytes that all processes have cached. It takes s.mu; under
// that lock, call usedBytesLocked.
func (s *space) usedBytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.usedBytesLocked()
}

func (s *space) locked(work func() error) error { return s.lockedWithin(usageLockWait, work) }

func (s *space) lockedWithin(wait time.Duration, work func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stuck {
		wait = 0
	}
	err := lockWithin(wait, s.usage, unix.F_WRLCK, 0, 0)
	if s.stuck = errors.Is(err, errLocked); err != nil {
		return fmt.Errorf("lock %s: %w", s.usage.Name(), err)
	}
	defer unlock(s.usage, 0, 0)
	return work()
}

func (s *space) usedBytesLocked() int64 {
	var total [8]byte
	if _, err := s.usage.ReadAt(total[:], 0); err != nil {
		// The directory is new, or a full disk had no block for the total.
		_, used, _ := s.scan()
		return used
	}
	return int64(binary.LittleEndian.Uint64(total[:]))
}

func (s *space) setUsed(total int64) {
	// If this fails, usedBytesLocked counts afresh.
	_, _ = s.usage.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(total)), 0)
}

// reserve makes room for n bytes, and runs allocate to take them in file.
func (s *space) reserve(file *os.File, n int64, allocate func() error) error {
	asked := n
	n += overhead + n/1024
	err := s.locked(func() (err error) {
		used := s.usedBytesLocked()
		// The margin is for the directory itself.
		if limit := s.limit - overhead; used+n > limit {
			if used, err = s.makeRoom(used, limit, n); used+n > limit {
				return cmp.Or(err, errFull)
			}
		}
		err = s.charge(file, used, asked, n, allocate)
		if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
			used = s.usedBytesLocked()
			s.capacity.Store(used)
			if used, err = s.makeRoom(used, used, n); err == nil {
				err = s.charge(file, used, asked, n, allocate)
			}
		}
		return err
	})
	if err != nil && !errors.Is(err, errNotKept) {
		return fmt.Errorf("%w: %w", errNotKept, err)
	}
	return err
}

// makeRoom evicts until n more bytes fit under limit with a tenth to spare, so
// that the cost of looking is shared by many reservations. It returns the usage.
func (s *space) makeRoom(used, limit, n int64) (int64, error) {
	if n > limit || time.Now().Before(s.pausedUntil) {
		return used, nil
	}
	left, err := s.evict(limit - max(n, limit/10))
	if err == nil {
		used = left
		s.setUsed(used)
	}
	if used+n > limit {
		s.pausedUntil = time.Now().Add(evictionPause)
	}
	return used, err
}

// charge counts what allocate takes. It asks for so many bytes, and takes at most n.
func (s *space) charge(file *os.File, used, asked, n int64, allocate func() error) error {
	// Charged first, so that a crash can only leave the total too high.
	s.setUsed(used + n)
	before := allocated(file)
	err := allocate()
	taken := allocated(file) - before
	// ZFS reports success, and allocates nothing. Either way the write will take the space.
	if errors.Is(err, unix.EOPNOTSUPP) || err == nil && taken < asked {
		taken, err = n, nil
	}
	used += taken
	s.setUsed(used)
	if used > s.capacity.Load() {
		s.capacity.Store(s.limit)
	}
	return err
}

func allocated(file *os.File) int64 {
	var stat unix.Stat_t
	if unix.Fstat(int(file.Fd()), &stat) != nil {
		return 0
	}
	return stat.Blocks * 512
}

func allocate(file *os.File, off, n int64) error {
	return uninterrupted(func() error { return fallocate(int(file.Fd()), 0, off, n) })
}
