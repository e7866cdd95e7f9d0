package mxnet

import (
	"io"

	"ndfs/format"
)

const (
	// headerBytes covers what the cursor reads at a header.
	headerBytes = 512
	// A guess costs about a cache block. Unconfirmed ones may add up to a
	// hundredth of the file.
	guessCost  = 16 << 10
	wasteShare = 100
	minWaste   = 8
	// Guesses this close are announced as one range.
	mergeGap = 2 * guessCost
	// Each record that fits the period earns this many guesses ahead.
	guessesPerMatch = 4
	maxAhead        = 512
	maxPeriod       = 256
)

// guesser turns a chain of dependent reads into parallel ones. Models repeat
// their layers, so once record lengths recur with some period, the offsets of
// the next headers follow from it.
type guesser struct {
	file format.Prefetcher
	size int64

	lengths         []int64
	period, matched int
	// The next ahead headers have been announced, and the last lies at frontier.
	ahead    int
	frontier int64
	// spare is how many more guesses may go unconfirmed.
	spare int
}

// newGuesser returns nil, which guesses nothing, unless reads are slow.
func newGuesser(file io.ReaderAt, size int64) *guesser {
	slow, ok := file.(format.Prefetcher)
	if !ok {
		return nil
	}
	return &guesser{file: slow, size: size, spare: int(max(size/wasteShare/guessCost, minWaste))}
}

// observe notes a record. left counts the reads still to come: one for each
// later record, and one for the names.
func (g *guesser) observe(start, end int64, left int) {
	if g == nil {
		return
	}
	g.lengths = append(g.lengths, end-start)
	if last := len(g.lengths) - 1; g.period > 0 && g.lengths[last] == g.lengths[last-g.period] {
		g.matched++
		if g.ahead > 0 {
			g.ahead--
			g.spare++
		}
	} else {
		g.period, g.matched = g.bestPeriod()
		g.ahead = 0
	}
	if g.ahead == 0 {
		g.frontier = end
	}
	if want := min(g.matched*guessesPerMatch, maxAhead, left-1); g.ahead <= want/2 {
		g.announce(want)
	}
}

// bestPeriod finds the distance at which the latest records recur for longest.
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

func (g *guesser) announce(want int) {
	cycle := g.lengths[len(g.lengths)-g.period:]
	var from, to int64
	for ; g.ahead < want && g.spare > 0 && g.frontier < g.size; g.ahead++ {
		g.spare--
		g.frontier += cycle[g.ahead%g.period]
		if to == 0 || g.frontier > to+mergeGap {
			g.flush(from, to)
			from = g.frontier
		}
		to = g.frontier + headerBytes
	}
	g.flush(from, to)
}

func (g *guesser) flush(from, to int64) {
	if to > from {
		g.file.WillNeed(from, to-from)
	}
}
