package link_test

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const (
	// casesVariable and contendersVariable hold names or globs, between commas. The default
	// is all, and a leading minus takes away: "*,-rclone".
	casesVariable      = "NDFS_LINK_CASES"
	contendersVariable = "NDFS_LINK_CONTENDERS"
	// roundsVariable is how many turns each contender gets. The default is 3.
	roundsVariable = "NDFS_LINK_ROUNDS"
	// flagsVariable holds more flags for `ndfs mount`, between spaces.
	flagsVariable = "NDFS_LINK_FLAGS"
)

type settings struct {
	cases, contenders, flags []string
	rounds                   int
}

func readSettings(b *testing.B) settings {
	var caseNames, contenderNames []string
	for _, c := range cases {
		caseNames = append(caseNames, c.name)
		for _, each := range c.contenders() {
			contenderNames = append(contenderNames, each.name)
		}
	}
	slices.Sort(contenderNames)
	rounds, err := strconv.Atoi(cmp.Or(os.Getenv(roundsVariable), "3"))
	if err != nil || rounds < 1 {
		b.Fatalf("%s must be a number from 1 up", roundsVariable)
	}
	return settings{
		cases:      chosen(b, casesVariable, caseNames),
		contenders: chosen(b, contendersVariable, slices.Compact(contenderNames)),
		flags:      strings.Fields(os.Getenv(flagsVariable)),
		rounds:     rounds,
	}
}

// chosen returns the names that a variable asks for.
func chosen(b *testing.B, variable string, names []string) (found []string) {
	for glob := range strings.SplitSeq(cmp.Or(os.Getenv(variable), "*"), ",") {
		glob, without := strings.CutPrefix(glob, "-")
		matches := func(name string) bool {
			matched, _ := path.Match(glob, name) // a bad glob matches nothing
			return matched
		}
		if !slices.ContainsFunc(names, matches) {
			b.Fatalf("%s: %q matches none of %s", variable, glob, strings.Join(names, ", "))
		}
		for _, name := range names {
			if matches(name) {
				found = append(found, name)
			}
		}
		if without {
			found = slices.DeleteFunc(found, matches)
		}
	}
	if len(found) == 0 {
		b.Fatalf("%s leaves nothing to run", variable)
	}
	return found
}
