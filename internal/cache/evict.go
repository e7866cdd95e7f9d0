package cache

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// stored is an entry as found on disk.
type stored struct {
	path     string
	layout   layout
	modified int64
	// left counts the segments that still take space.
	left int
}

// victim is a segment, or with wholeEntry an entry that has none, or that
// cannot lose them one by one.
type victim struct {
	entry   *stored
	segment int64
	stamp   int64
}

const wholeEntry = -1

// scan lists the entries and adds up their space. A deleted directory is empty.
func (s *space) scan() (entries []*stored, used int64, err error) {
	names, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, 0, err
	}
	for _, name := range names {
		layout, ok := layoutOf(name.Name())
		info, err := name.Info()
		if ok && err == nil {
			entries = append(entries, &stored{path: filepath.Join(s.dir, name.Name()), layout: layout, modified: info.ModTime().UnixNano()})
			used += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
	}
	return entries, used, nil
}

// evict frees the least recently used segments that nobody holds, until at most
// target bytes are used or none is left. It returns the usage.
func (s *space) evict(target int64) (int64, error) {
	entries, used, err := s.scan()
	var victims []victim
	for _, entry := range entries {
		victims = entry.appendVictims(victims, s.hasHoles)
	}
	slices.SortFunc(victims, func(a, b victim) int { return cmp.Compare(a.stamp, b.stamp) })
	for _, v := range victims {
		if used <= target {
			break
		}
		used -= v.free()
	}
	return used, err
}

func (e *stored) appendVictims(victims []victim, hasHoles bool) []victim {
	file, err := os.Open(e.path)
	if err != nil {
		return victims
	}
	defer file.Close()
	table := make(stamps, e.layout.segments()*stampBytes)
	_, _ = file.ReadAt(table, e.layout.stampAt(0)) // a short file has no stamps
	for segment := range e.layout.segments() {
		if stamp := int64(table.at(segment)); stamp != 0 && hasHoles {
			victims = append(victims, victim{e, segment, stamp})
			e.left++
		}
	}
	if e.left == 0 {
		// Each stamp is a write, so the file's time is that of its last use.
		victims = append(victims, victim{e, wholeEntry, e.modified})
	}
	return victims
}

// free returns the bytes that it released.
func (v victim) free() int64 {
	file, err := os.OpenFile(v.entry.path, os.O_RDWR, 0)
	if err != nil {
		return 0
	}
	defer file.Close() // drops the locks
	before := allocated(file)
	if v.segment != wholeEntry {
		if !tryWriteLock(file, v.segment*segmentBytes, segmentBytes) {
			return 0
		}
		v.entry.left--
		v.punch(file)
	}
	if v.entry.left == 0 && tryWriteLock(file, 0, 0) && os.Remove(v.entry.path) == nil {
		return before
	}
	return before - allocated(file)
}

// punch forgets the blocks before it drops them, and the stamp last, so that a
// crash at any point leaves the entry sound. A segment whose hole cannot be made
// keeps its stamp, and goes with the whole file.
func (v victim) punch(file *os.File) {
	var zeros [segmentBlocks * sumBytes]byte
	layout := v.entry.layout
	if _, err := file.WriteAt(zeros[:], layout.sumAt(v.segment*segmentBlocks)); err != nil {
		return
	}
	if fallocate(int(file.Fd()), punchHole, v.segment*segmentBytes, segmentBytes) == nil {
		_, _ = file.WriteAt(zeros[:stampBytes], layout.stampAt(v.segment))
	}
}
