package extent_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/iotest"

	"ndfs/internal/extent"
	"ndfs/internal/testkit"
	"ndfs/mmapio"
)

func alphabet() extent.Extent {
	computed := extent.Computed(4, func(_ context.Context, p []byte, off int64) error {
		copy(p, "defg"[off:])
		return nil
	}, nil)
	inner := extent.Join(extent.Bytes([]byte("..h")), extent.Bytes([]byte("ij..")))
	return extent.Join(extent.Bytes([]byte("abc")), extent.Extent{}, computed, inner.Slice(2, 3))
}

func TestEveryRangeOfAJoin(t *testing.T) {
	const want = "abcdefghij"
	e := alphabet()
	for off := range len(want) + 1 {
		for end := off; end <= len(want); end++ {
			got := make([]byte, end-off)
			if err := e.ReadFull(t.Context(), got, int64(off)); err != nil || string(got) != want[off:end] {
				t.Errorf("%d to %d: %q, %v", off, end, got, err)
			}
		}
	}
	if err := e.ReadFull(t.Context(), make([]byte, 2), 9); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("past the end: %v", err)
	}
	testkit.Must(t, iotest.TestReader(io.NewSectionReader(e.Reader(t.Context()), 0, e.Length), []byte(want)))
}

func TestTouchingALostPageIsAnError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	testkit.WriteFile(t, path, make([]byte, 1<<16))
	file, err := os.Open(path)
	testkit.Must(t, err)
	mapping, err := mmapio.Map(file, 1<<16)
	testkit.Must(t, err)
	testkit.Must(t, os.Truncate(path, 0))
	if err := extent.Bytes(mapping.Bytes()).CopyTo(t.Context(), new(bytes.Buffer)); err == nil {
		t.Error("copied what is not there")
	}
	testkit.Must(t, mapping.Release())
}

// announced returns the ranges that a pattern of reads makes a readahead announce.
func announced(read func(*extent.Readahead)) (ranges [][2]int64) {
	read(extent.NewReadahead(extent.Computed(1<<30, nil, func(off, n int64) { ranges = append(ranges, [2]int64{off, off + n}) })))
	return ranges
}

func TestReadahead(t *testing.T) {
	const block = 1 << 20
	scattered := announced(func(ahead *extent.Readahead) {
		for i := range int64(100) {
			ahead.Observe(i*37%101*10*block, 4096)
		}
	})
	if len(scattered) > 0 {
		t.Errorf("scattered reads announced %v", scattered)
	}
	inOrder := announced(func(ahead *extent.Readahead) {
		ahead.Start()
		for i := range int64(1024) {
			ahead.Observe((i^1)*block, block) // the kernel swaps some
		}
	})
	reached := int64(0)
	for _, r := range inOrder {
		if r[0] > reached {
			t.Fatalf("a gap at %d in %v", reached, inOrder)
		}
		reached = max(reached, r[1])
	}
	if reached != 1<<30 || len(inOrder) > 40 || !slices.Contains(inOrder, [2]int64{0, 64 * block}) {
		t.Errorf("a reader in order announced %v", inOrder)
	}
}
