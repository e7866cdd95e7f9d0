package extent_test

import (
	"bytes"
	"context"
	"crypto/rand"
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

func TestALongRangeIsComputedAtOnceOrInPieces(t *testing.T) {
	const mib = 1 << 20
	want := make([]byte, 3*mib)
	_, _ = rand.Read(want) // it never fails
	var fills []int
	fill := func(_ context.Context, p []byte, off int64) error {
		fills = append(fills, copy(p, want[off:]))
		return nil
	}
	for _, e := range []extent.Extent{extent.Computed(3*mib, fill, nil), extent.ComputedInPieces(3*mib, fill, nil)} {
		var got []byte
		testkit.Must(t, e.Visit(t.Context(), 5, 2*mib+7, func(piece []byte) error {
			got = append(got, piece...)
			return nil
		}))
		if !bytes.Equal(got, want[5:][:2*mib+7]) {
			t.Error("wrong bytes")
		}
	}
	if !slices.Equal(fills, []int{2*mib + 7, mib, mib, 7}) {
		t.Errorf("fills of %v bytes", fills)
	}
}

func TestTouchingALostPageIsAnError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	testkit.WriteFile(t, path, make([]byte, 1<<16))
	file, err := os.Open(path)
	testkit.Must(t, err)
	mapping, err := mmapio.Map(file, 1<<16)
	testkit.Must(t, err)
	testkit.Must(t, os.Truncate(path, 0))
	if err := extent.Bytes(mapping.Bytes()).ReadFull(t.Context(), make([]byte, 1<<16), 0); err == nil {
		t.Error("copied what is not there")
	}
	testkit.Must(t, mapping.Release())
}
