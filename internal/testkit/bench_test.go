package testkit

import (
	"slices"
	"testing"
	"time"
)

func TestInTurnsRotates(t *testing.T) {
	var order string
	contender := func(name string, seconds ...time.Duration) func() time.Duration {
		return func() (took time.Duration) {
			order += name
			took, seconds = seconds[0]*time.Second, seconds[1:]
			return took
		}
	}
	medians := InTurns(3, contender("a", 9, 1, 2), contender("b", 4, 5, 6), contender("c", 8, 8, 1), contender("d", 3, 3, 3))
	if want := "abcd" + "badc" + "cdab"; order != want {
		t.Errorf("the order was %s, want %s", order, want)
	}
	if want := []float64{2, 5, 8, 3}; !slices.Equal(medians, want) {
		t.Errorf("the medians are %v, want %v", medians, want)
	}
}
