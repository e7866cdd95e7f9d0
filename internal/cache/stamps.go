package cache

import (
	"encoding/binary"
	"fmt"
	"time"
)

// A segment's stamp is a time in nanoseconds, and has two jobs. It orders eviction.
// And its low bytes, the generation, tell a process that another has written to the
// segment: a writer sets the whole stamp, and a reader only the rest. Readers of the
// first release set it all, which costs the others a needless check and nothing more.

const (
	generationBytes = 3
	// A tick, 17 ms, is the smallest step of time that a reader can record.
	tickShift = 8 * generationBytes
)

// stamps is a run of segments' stamps, as stored.
type stamps []byte

func (s stamps) at(i int64) uint64 { return binary.LittleEndian.Uint64(s[i*stampBytes:]) }

func (s stamps) generation(i int64) uint32 { return uint32(s.at(i) % (1 << tickShift)) }

func (e *entry) readStamps(segments span) (stamps, error) {
	table := make(stamps, segments.len()*stampBytes)
	if _, err := e.file.ReadAt(table, e.stampAt(segments.first)); err != nil {
		return nil, fmt.Errorf("%w: %w", errNotKept, err)
	}
	return table, nil
}

// markWritten is called before blocks are written.
func (e *entry) markWritten(segments span) error {
	table, now := make(stamps, 0, segments.len()*stampBytes), uint64(time.Now().UnixNano())
	for range segments.len() {
		table = binary.LittleEndian.AppendUint64(table, now)
	}
	return e.write(table, e.stampAt(segments.first))
}

// markRead notes a use of a segment that has the given stamp. A reader must not queue
// behind writers for that, since only the order of eviction depends on it.
func (e *entry) markRead(segment int64, stamp uint64) {
	// Rounded up, so that the read comes after all the writes before it.
	tick := uint64(time.Now().UnixNano())>>tickShift + 1
	if stamp>>tickShift != tick && e.writing.TryLock() {
		defer e.writing.Unlock()
		_ = e.write(binary.LittleEndian.AppendUint64(nil, tick)[:stampBytes-generationBytes], e.stampAt(segment)+generationBytes)
	}
}
