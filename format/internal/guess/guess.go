// Package guess prefetches the headers of later records in a file that has no index.
//
// Each header's offset depends on the header before it, so a remote file would otherwise
// cost one round trip for each record. Models repeat their layers, and so the records'
// lengths repeat with some period. A Guesser finds that period, and uses it to predict
// the offsets of the next headers. A wrong guess wastes only a small read.
package guess

import (
	"io"

	"ndfs/format"
)

const (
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

// Record is one header, and the data that follows it.
type Record struct {
	Start, End int64
	// Header is how many bytes the parser reads from Start.
	Header int64
}

// Guesser follows one parse. A nil Guesser is valid and does nothing.
type Guesser struct {
	file        format.Prefetcher
	size, slack int64

	records []Record
	// The last matched records each have the length of the one period records before.
	period, matched int
	// guesses holds the starts of the next headers, which have been prefetched.
	guesses []int64
	// budget is how many more guesses may be made. A confirmed guess is refunded.
	budget int
}

// New returns nil unless the file is a format.Prefetcher. slack is how far lengths and
// offsets may differ from the pattern, as they do if the headers hold names.
func New(file io.ReaderAt, size, slack int64) *Guesser {
	slow, ok := file.(format.Prefetcher)
	if !ok {
		return nil
	}
	return &Guesser{file: slow, size: size, slack: slack, budget: int(max(size/wasteDivisor/guessCost, minWrongGuesses))}
}

// Observe notes a record, and prefetches later headers. left bounds the headers still to
// come, the next one included.
func (g *Guesser) Observe(r Record, left int) {
	if g == nil {
		return
	}
	g.records = append(g.records, r)
	if last := len(g.records) - 1; g.period > 0 && g.alike(last, last-g.period) {
		g.matched++
		if len(g.guesses) > 0 {
			g.budget++
			if g.guesses = g.guesses[1:]; len(g.guesses) > 0 && !g.near(g.guesses[0], r.End) {
				g.budget += len(g.guesses) // small differences have added up, but the pattern holds
				g.guesses = nil
			}
		}
	} else {
		g.period, g.matched = g.bestPeriod()
		g.guesses = nil
	}
	if want := min(g.matched*guessesPerMatch+1, maxAhead, left); g.matched > 0 && len(g.guesses) <= want/2+1 {
		g.prefetch(want)
	}
}

func (g *Guesser) near(a, b int64) bool { return max(a-b, b-a) <= g.slack }

func (g *Guesser) alike(i, j int) bool {
	return g.near(g.records[i].End-g.records[i].Start, g.records[j].End-g.records[j].Start)
}

// bestPeriod returns the period that fits the longest run of the latest records,
// and the length of that run.
func (g *Guesser) bestPeriod() (period, matched int) {
	last := len(g.records) - 1
	for p := 1; p <= min(last, maxPeriod); p++ {
		run := 0
		for run < maxPeriod && last-run-p >= 0 && g.alike(last-run, last-run-p) {
			run++
		}
		if run > matched {
			period, matched = p, run
		}
	}
	return period, matched
}

// prefetch guesses further headers until want of them are ahead of the parser.
func (g *Guesser) prefetch(want int) {
	cycle := g.records[len(g.records)-g.period:]
	at := cycle[g.period-1].End
	var from, to int64
	for ahead := 0; ahead < want && at < g.size && (g.budget > 0 || ahead < len(g.guesses)); ahead++ {
		like := cycle[ahead%g.period]
		if ahead == len(g.guesses) {
			g.guesses, g.budget = append(g.guesses, at), g.budget-1
			if to == 0 || at > to+mergeGap {
				g.flush(from, to)
				from = max(at-g.slack, 0)
			}
			to = at + like.Header + g.slack
		}
		at += like.End - like.Start
	}
	g.flush(from, to)
}

func (g *Guesser) flush(from, to int64) {
	if to > from {
		g.file.WillNeed(from, to-from)
	}
}
