package mxnet

import (
	"io"

	"ndfs/format"
)

const (
	// headerBytes is how much the cursor reads at the start of a record.
	headerBytes = 512
	// A guess fetches about one cache block. Guesses that are not confirmed may add
	// up to the file's size divided by wasteDivisor, but minWrongGuesses are always
	// allowed.
	guessCost       = 16 << 10
	wasteDivisor    = 100
	minWrongGuesses = 8
	// Guesses that are this close together are prefetched as one range.
	mergeGap = 2 * guessCost
	// Each record whose length fits the pattern allows this many more guesses ahead.
	guessesPerMatch = 4
	maxAhead        = 512
	maxPeriod       = 256
)

// guesser prefetches the headers of later records. Each header's offset depends on
// the header before it, so a remote file would otherwise cost one round trip for
// each array. Models repeat their layers, and so the records' lengths repeat with
// some period. The guesser finds that period, and uses it to predict the offsets
// of the next headers.
type guesser struct {
	file format.Prefetcher
	size int64

	lengths []int64 // of all the records so far
	// The last matched lengths each equal the one period records before.
	period, matched int
	// The next ahead headers have been prefetched, the last of them at lastGuess.
	ahead     int
	lastGuess int64
	// guessBudget is how many more guesses may be made. A confirmed guess is
	// refunded.
	guessBudget int
}

// newGuesser returns nil unless the file is a format.Prefetcher. A nil guesser is
// valid and does nothing.
func newGuesser(file io.ReaderAt, size int64) *guesser {
	slow, ok := file.(format.Prefetcher)
	if !ok {
		return nil
	}
	return &guesser{file: slow, size: size, guessBudget: int(max(size/wasteDivisor/guessCost, minWrongGuesses))}
}

// observe notes that a record lies between start and end, and prefetches later
// headers. left counts the reads still to come: one for each later record, and one
// for the names.
func (g *guesser) observe(start, end int64, left int) {
	if g == nil {
		return
	}
	g.lengths = append(g.lengths, end-start)
	if last := len(g.lengths) - 1; g.period > 0 && g.lengths[last] == g.lengths[last-g.period] {
		g.matched++
		if g.ahead > 0 {
			g.ahead--
			g.guessBudget++
		}
	} else {
		g.period, g.matched = g.bestPeriod()
		g.ahead = 0
	}
	if g.ahead == 0 {
		g.lastGuess = end
	}
	if want := min(g.matched*guessesPerMatch, maxAhead, left-1); g.ahead <= want/2 {
		g.prefetch(want)
	}
}

// bestPeriod returns the period that fits the longest run of the latest records,
// and the length of that run.
func (g *guesser) bestPeriod() (period, matched int) {
	last := len(g.lengths) - 1
	for p := 1; p <= min(last, maxPeriod); p++ {
		run := 0
		for run < maxPeriod && last-run-p >= 0 && g.lengths[last-run] == g.lengths[last-run-p] {
			run++
		}
		if run > matched {
			period, matched = p, run
		}
	}
	return period, matched
}

// prefetch guesses further headers until want of them are ahead of the parser.
func (g *guesser) prefetch(want int) {
	cycle := g.lengths[len(g.lengths)-g.period:]
	var from, to int64
	for ; g.ahead < want && g.guessBudget > 0 && g.lastGuess < g.size; g.ahead++ {
		g.guessBudget--
		g.lastGuess += cycle[g.ahead%g.period]
		if to == 0 || g.lastGuess > to+mergeGap {
			g.flush(from, to)
			from = g.lastGuess
		}
		to = g.lastGuess + headerBytes
	}
	g.flush(from, to)
}

func (g *guesser) flush(from, to int64) {
	if to > from {
		g.file.WillNeed(from, to-from)
	}
}
