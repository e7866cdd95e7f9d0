package testkit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// InTurns runs each contender once a round, so that all meet the same noise, and
// returns the median of the seconds that each reported. Each round starts one
// contender later, and every other round runs backwards, so that none always
// follows the same one.
func InTurns(rounds int, contenders ...func() time.Duration) []float64 {
	samples := make([][]float64, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			if round%2 == 1 && len(contenders) > 2 {
				turn = len(contenders) - turn
			}
			i := (round + turn) % len(contenders)
			samples[i] = append(samples[i], contenders[i]().Seconds())
		}
	}
	medians := make([]float64, len(contenders))
	for i, taken := range samples {
		medians[i] = Median(taken)
	}
	return medians
}

// Median sorts the samples, and returns their median.
func Median(samples []float64) float64 {
	slices.Sort(samples)
	return (samples[(len(samples)-1)/2] + samples[len(samples)/2]) / 2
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

// TimeRead returns how long it takes to read a file to its end in 1 MiB blocks.
// flags are those of open, such as O_DIRECT.
func TimeRead(t testing.TB, path string, flags int) time.Duration {
	t.Helper()
	block, err := unix.Mmap(-1, 0, 1<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	Must(t, err)
	defer unix.Munmap(block) //nolint:errcheck // it was just mapped
	return Timed(func() {
		file, err := os.OpenFile(path, flags, 0)
		Must(t, err)
		defer file.Close()
		for err == nil {
			_, err = file.Read(block)
		}
		if !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
	})
}

// Uncache drops a file from the page cache, so that the next read is a first one.
// For a file of a mount, the source's own pages stay.
func Uncache(t testing.TB, path string) {
	t.Helper()
	file, err := os.Open(path)
	Must(t, err)
	defer file.Close()
	Must(t, unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
}
