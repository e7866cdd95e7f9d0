package soak

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
)

// ledger knows which generations of one saved file a store may hold.
type ledger struct {
	isLog bool

	mu sync.Mutex
	// offered has, by digest, those that were written in full and then closed, synced or renamed.
	offered map[string]int
	// floor is the latest that was reported saved or was seen in the store, and lines the
	// log as it was last seen.
	floor int
	lines []byte
}

func newLedger(kind string) *ledger {
	return &ledger{isLog: kind == appending, offered: make(map[string]int)}
}

// note takes each report of a writer, even one that has been killed since.
func (l *ledger) note(r report) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.Digest != "" {
		l.offered[r.Digest] = r.Generation
	}
	if r.Saved {
		l.floor = max(l.floor, r.Generation)
	}
}

func (l *ledger) has(generation int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.floor >= generation
}

// pushed notes that `ndfs push` has succeeded, after a generation was kept.
func (l *ledger) pushed(generation int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.floor = max(l.floor, generation)
}

// generationOf returns 0 unless the bytes are all of what a writer has finished.
func (l *ledger) generationOf(data []byte) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.offered[digestOf(data)]
}

// endsWith reports whether the bytes are those of a generation, or a log whose last lines are.
func (l *ledger) endsWith(data []byte, generation int) bool {
	return l.isLog && bytes.HasSuffix(data, logLines(generation)) || l.generationOf(data) == generation
}

// check judges what the store holds under the file's name.
func (l *ledger) check(data []byte) error {
	generation := l.generationOf(data)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isLog {
		var err error
		if generation, err = l.checkLog(data); err != nil {
			return err
		}
	}
	if generation == 0 {
		return fmt.Errorf("a broken save: the store has %d bytes that no writer has finished", len(data))
	}
	if generation < l.floor {
		return fmt.Errorf("a lost save: the store has generation %d; want %d or later", generation, l.floor)
	}
	l.floor = generation
	return nil
}

// checkLog wants all the lines that were seen before, and after them those of whole
// generations in order. It returns the last of them.
func (l *ledger) checkLog(data []byte) (last int, err error) {
	if !bytes.HasPrefix(data, l.lines) {
		return 0, fmt.Errorf("a lost save: the log ended with %q, and now with %q", tail(l.lines), tail(data))
	}
	for lines := range slices.Chunk(slices.Collect(bytes.Lines(data)), bytes.Count(logLines(0), []byte("\n"))) {
		generation := l.offered[digestOf(slices.Concat(lines...))]
		if generation <= last {
			return 0, fmt.Errorf("a broken save: after generation %d the log has %q", last, lines)
		}
		last = generation
	}
	l.lines = data
	return last, nil
}

func tail(data []byte) []byte { return data[max(0, len(data)-100):] }
