package link_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
)

func BenchmarkLink(b *testing.B) {
	chosen := readSettings(b)
	testkit.Must(b, checkRoom(roomToStart))
	dir := bucketDir(b)
	server := lights3.Start(b, dir)
	for _, c := range cases {
		if !slices.Contains(chosen.cases, c.name) {
			continue
		}
		original := filepath.Join(dir, folder, c.file)
		info, err := os.Stat(original)
		testkit.Must(b, err)
		testkit.TimeRead(b, original, 0) // the server must not wait for a disk
		scores := c.race(chosen, turn{
			b: b, server: server, name: c.file, original: original, size: info.Size(),
			flags: slices.Concat(c.flags, chosen.flags), work: c.work,
		})
		c.report(scores)
	}
}

// score is a contender's median time, and the worst of its other figures.
type score struct{ seconds, fetched, memory float64 }

// race gives each chosen contender its turns, and prints each as it ends.
func (c benchCase) race(chosen settings, t turn) map[string]*score {
	scores := make(map[string]*score)
	var names []string
	var turns []func() time.Duration
	for _, each := range c.contenders() {
		if !slices.Contains(chosen.contenders, each.name) {
			continue
		}
		if c.check != nil && !strings.HasPrefix(each.name, limitPrefix) {
			checking := t
			checking.work = c.check
			fmt.Printf("%s, %s, checking the bytes: %s\n", c.name, each.name, checking.take(each))
		}
		s := new(score)
		scores[each.name], names = s, append(names, each.name)
		turns = append(turns, func() time.Duration {
			r := t.take(each)
			fmt.Printf("%s, %s: %s\n", c.name, each.name, r)
			s.fetched, s.memory = max(s.fetched, float64(r.counts.Bytes)/float64(t.size)), max(s.memory, float64(r.memory)/mib)
			return r.took
		})
	}
	if len(turns) == 0 {
		fmt.Printf("%s: not run, since %s names none of its contenders\n", c.name, contendersVariable)
	}
	for i, seconds := range testkit.InTurns(chosen.rounds, turns...) {
		scores[names[i]].seconds = seconds
	}
	return scores
}

// report prints the rows that the contenders which ran can give.
func (c benchCase) report(scores map[string]*score) {
	for _, each := range c.contenders() {
		if s := scores[each.name]; s != nil {
			testkit.Figure(c.title+": "+each.name+", seconds", s.seconds)
		}
	}
	ours := scores[ndfs.name]
	if ours == nil {
		return
	}
	for _, target := range c.targets {
		best := target.fastest(scores)
		if best == "" {
			fmt.Printf("%s: no speed against %s, which %s leaves out\n", c.name, target.title, contendersVariable)
			continue
		}
		what := fmt.Sprintf("%s: speed against %s (%s)", c.title, target.title, best)
		row(testkit.AtLeast, what, scores[best].seconds/ours.seconds, target.least)
		for _, variant := range c.variants {
			if s := scores[variant.name]; s != nil {
				testkit.Figure(what+", as "+variant.name, scores[best].seconds/s.seconds)
			}
		}
	}
	row(testkit.AtMost, c.title+": bytes fetched against the file's", ours.fetched, c.mostFetched)
	testkit.AtMost(c.title+": the daemon's anonymous and shared memory, MiB", ours.memory, mostMemory)
}

// row prints a plain figure where the target is zero.
func row(judge func(string, float64, float64), what string, measured, target float64) {
	if target == 0 {
		testkit.Figure(what, measured)
	} else {
		judge(what, measured, target)
	}
}

// fastest returns the name of the best rival that ran, if any did.
func (r rivals) fastest(scores map[string]*score) (best string) {
	for _, each := range r.contenders {
		if s := scores[each.name]; s != nil && (best == "" || s.seconds < scores[best].seconds) {
			best = each.name
		}
	}
	return best
}
