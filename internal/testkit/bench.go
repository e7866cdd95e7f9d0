package testkit

import (
	"fmt"
	"slices"
	"time"
)

// InTurns runs each contender once a round, so that all meet the same noise,
// and returns the median of the seconds that each reported.
func InTurns(rounds int, contenders ...func() time.Duration) []float64 {
	samples := make([][]float64, len(contenders))
	for range rounds {
		for i, run := range contenders {
			samples[i] = append(samples[i], run().Seconds())
		}
	}
	medians := make([]float64, len(contenders))
	for i, taken := range samples {
		slices.Sort(taken)
		medians[i] = taken[rounds/2]
	}
	return medians
}

// Timed returns how long work takes.
func Timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

// AtLeast prints a row of the benchmark report, for a figure with a floor.
func AtLeast(what string, measured, target float64) {
	printRow(what, measured, fmt.Sprintf("at least %g", target), measured >= target)
}

// AtMost prints a row of the benchmark report, for a figure with a ceiling.
func AtMost(what string, measured, target float64) {
	printRow(what, measured, fmt.Sprintf("at most %g", target), measured <= target)
}

// Figure prints a row of the benchmark report, for a figure with no target.
func Figure(what string, measured float64) {
	fmt.Printf("| %s | %.4g | | |\n", what, measured)
}

func printRow(what string, measured float64, target string, met bool) {
	verdict := "met"
	if !met {
		verdict = "MISSED"
	}
	fmt.Printf("| %s | %.4g | %s | %s |\n", what, measured, target, verdict)
}
