package cache

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"ndfs/mmapio"
)

// entry is an object's open cache file. Blocks may be read or written only while
// they are held, and holding keeps the file open.
type entry struct {
	layout
	space   *space
	file    *os.File
	mapping *mmapio.Mapping
	trust   trust
	// writing is held while a batch is written.
	writing sync.Mutex

	mu sync.Mutex
	// holds counts the users of each locked segment, since the kernel does not.
	holds map[int64]int
}

func openEntry(s *space, key string, size int64, report func(error)) (*entry, error) {
	e := &entry{layout: layout(size), space: s, holds: make(map[int64]int)}
	err := s.restore()
	if err != nil {
		return nil, err
	}
	if e.file, err = openInUse(filepath.Join(s.dir, fileName(key, size)), e.noteAt()); err != nil {
		return nil, err
	}
	if e.mapping, err = mmapio.Map(e.file, size); err != nil {
		return nil, err
	}
	e.trust = trust{
		report: report, checked: make(blockSet),
		trusted: make([]atomic.Uint64, e.segments()), generations: make([]atomic.Uint32, e.segments()),
	}
	return e, nil
}

// openInUse opens or creates a file of at least the given length, safe from unlinking.
func openInUse(path string, length int64) (*os.File, error) {
	for {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
		if err != nil {
			return nil, err
		}
		var stat unix.Stat_t
		err = cmp.Or(readLock(file, inUseByte, 1), unix.Fstat(int(file.Fd()), &stat))
		if err == nil && stat.Size < length {
			err = file.Truncate(length)
		}
		if err == nil && stat.Nlink > 0 {
			return file, nil
		}
		// With no error, an evictor unlinked it before the lock was taken.
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
	}
}

// hold keeps blocks from eviction until release.
func (e *entry) hold(blocks span) error {
	if err := e.mapping.Retain(); err != nil {
		return err
	}
	segments := blocks.segments()
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := readLock(e.file, segments.first*segmentBytes, segments.len()*segmentBytes); err != nil {
		return errors.Join(fmt.Errorf("%w: %w", errNotKept, err), e.mapping.Release())
	}
	for s := segments.first; s < segments.end; s++ {
		e.holds[s]++
	}
	return nil
}

func (e *entry) release(blocks span) {
	segments := blocks.segments()
	e.mu.Lock()
	for s := segments.first; s < segments.end; s++ {
		if e.holds[s]--; e.holds[s] == 0 {
			delete(e.holds, s)
			unlock(e.file, s*segmentBytes, segmentBytes)
		}
	}
	e.mu.Unlock()
	_ = e.mapping.Release() // nothing written is relied on without its checksum
}

func (e *entry) readSums(blocks span) (sums, error) {
	table := make(sums, blocks.len()*sumBytes)
	if _, err := e.file.ReadAt(table, e.sumAt(blocks.first)); err != nil {
		return nil, fmt.Errorf("%w: %w", errNotKept, err)
	}
	return table, nil
}

// reserve allocates the space for blocks that are about to be written.
func (e *entry) reserve(blocks span) error {
	if err := e.trust.revoke(blocks); err != nil {
		return err
	}
	off, n := e.bytesOf(blocks)
	segments := blocks.segments()
	return e.space.reserve(e.file, n, func() error {
		// The stamp comes first: only stamped segments are ever evicted.
		if err := e.markWritten(segments); err != nil {
			return err
		}
		if err := allocate(e.file, e.sumAt(segments.first*segmentBlocks), segments.len()*segmentBlocks*sumBytes); err != nil {
			return err
		}
		return allocate(e.file, off, n)
	})
}

func (e *entry) write(data []byte, off int64) error {
	if _, err := e.file.WriteAt(data, off); err != nil {
		return fmt.Errorf("%w: %w", errNotKept, err)
	}
	return nil
}
