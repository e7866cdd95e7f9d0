package packing

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"ndfs/internal/errkind"
	"ndfs/internal/extent"
	"ndfs/internal/fdconn"
	"ndfs/internal/testkit"
)

// fileSource lends in short pieces. They lie in a file, unless it is full.
type fileSource struct {
	content []byte
	path    string
	full    bool
}

func (f *fileSource) Lend(_ context.Context, loan *extent.Loan, off, n int64) error {
	for piece := range slices.Chunk(f.content[off:off+n], 30_001) {
		if f.full {
			loan.Add(piece)
		} else {
			loan.AddMapped(piece, f, off)
		}
		off += int64(len(piece))
	}
	return nil
}

func (*fileSource) WillNeed(_, _ int64) {}

func (f *fileSource) Reopen() (*os.File, error) { return os.Open(f.path) }

func (*fileSource) Pin(context.Context, *extent.Pins, int64, int64) (*os.File, int64, error) {
	return nil, 0, extent.ErrNotShareable
}

func TestFeedPutsEveryByteInItsPlace(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	content := make([]byte, 2*ChunkBytes+99)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	literal, path := extent.Bytes(content), filepath.Join(t.TempDir(), "source")
	testkit.Must(t, os.WriteFile(path, content, 0o600))

	var (
		p    packing
		want []byte
	)
	add := func(source extent.Source, off, n int64) {
		at, err := p.add(extent.Extent{Source: source, Offset: off, Length: n})
		if err != nil || at%alignment != 0 {
			t.Fatalf("placed at %d, %v", at, err)
		}
		want = append(append(want, make([]byte, at-int64(len(want)))...), content[off:off+n]...)
	}
	for i := range 200 {
		var source extent.Source = &fileSource{content, path, i%5 == 0}
		if i%7 == 0 {
			source = literal.Source
		}
		if i == 100 || i == 101 {
			add(source, 1, literal.Length-1)
		}
		// Some follow closely, some do not, and some overlap.
		for off := random.Int64N(ChunkBytes); random.IntN(4) > 0; off += random.Int64N(2 * closeBytes) {
			add(source, off, random.Int64N(20_000))
		}
	}

	got := make([]byte, p.size)
	testkit.Must(t, p.feed(t.Context(), func(ranges []Range) error {
		files := make(map[*os.File]bool)
		for _, r := range ranges {
			files[r.File] = true
			if _, err := r.File.ReadAt(got[r.At:r.At+r.Length], r.Offset); err != nil {
				return err
			}
			if r.At+r.Length-ranges[0].At > ChunkBytes || len(files) > fdconn.MaxFiles {
				return errors.New("too much for one put")
			}
		}
		return nil
	}))
	if !bytes.Equal(got[:len(want)], want) {
		t.Error("the packing has wrong bytes")
	}
}

func TestFeedNeverEndsEarlyWithoutAnError(t *testing.T) {
	var p packing
	_, err := p.add(extent.Computed(1, func(context.Context, []byte, int64) error { panic("broken") }, nil))
	testkit.Must(t, err)
	put := func([]Range) error { return nil }
	if err := p.feed(t.Context(), put); !errors.Is(err, errkind.ErrInternal) {
		t.Errorf("after a panic: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := p.feed(ctx, put); !errors.Is(err, context.Canceled) {
		t.Errorf("when cancelled: %v", err)
	}
	if _, err := p.add(extent.Extent{Length: math.MaxInt64 / 2}); err == nil {
		t.Error("a size near overflow was accepted")
	}
}

func TestAStoppedRecipientHoldsUpNoOther(t *testing.T) {
	var p packing
	_, err := p.add(extent.Bytes(make([]byte, (largeChunks+2)*largeChunkBytes)))
	testkit.Must(t, err)
	resume, stopped := make(chan struct{}), make(chan error)
	go func() { stopped <- p.feed(t.Context(), func([]Range) error { <-resume; return nil }) }()
	testkit.Eventually(t, "all large chunks to be taken", func() bool { return len(largeInFlight) == largeChunks })
	testkit.Must(t, p.feed(t.Context(), func([]Range) error { return nil }))
	close(resume)
	testkit.Must(t, <-stopped)
}
