package cache

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"ndfs/internal/extent"
	"ndfs/internal/readahead"
	"ndfs/internal/testkit"
)

// large is more than the buffers hold.
const large = (maxBuffers + 40) * mib

// stream reads all of the object in order, and fails unless it is right.
func (o opened) stream(ctx context.Context) error {
	rest := o.data
	return readahead.Stream(ctx, o.extent(), func(piece []byte) error {
		if !bytes.HasPrefix(rest, piece) {
			return errors.New("wrong bytes")
		}
		rest = rest[len(piece):]
		return nil
	})
}

func TestAStuckDiskDoesNotSlowAReader(t *testing.T) {
	c, o := process(t, t.TempDir(), 4<<30), newOrigin(0, large)
	f := o.in(t, c)
	f.entry().writing.Lock()
	err := f.stream(t.Context())
	c.mu.Lock()
	buffers := len(f.buffers)
	c.mu.Unlock()
	f.entry().writing.Unlock()
	testkit.Must(t, err)
	flush(c)
	stats := c.Stats()
	if buffers > maxBuffers || o.served.Load() != large || stats.UncachedBytes < large-maxBuffers*mib || stats.Bypassed > 0 {
		t.Errorf("fetched %d bytes into %d buffers, with %+v", o.served.Load(), buffers, stats)
	}
	// A second pass fetches exactly what the first did not keep, and keeps that.
	if n := o.fetched(func() { testkit.Must(t, f.stream(t.Context())) }); n != stats.UncachedBytes {
		t.Errorf("fetched %d bytes again, with %+v", n, stats)
	}
}

func TestAnObjectIsFetchedOnceWithAnyCache(t *testing.T) {
	o := newOrigin(0, large)
	for _, c := range []*Cache{process(t, t.TempDir(), 8*mib), process(t, os.DevNull, 0)} {
		if n := o.fetched(func() { testkit.Must(t, o.in(t, c).stream(t.Context())) }); n != large {
			t.Errorf("fetched %d bytes of %d, with %+v", n, large, c.Stats())
		}
	}
}

func TestReadersBeyondTheBuffersGetTheirBytes(t *testing.T) {
	c, o := process(t, t.TempDir(), 64*mib), newOrigin(0, large)
	f := o.in(t, c)
	loans := make([]extent.Loan, large/mib)
	for i := range loans {
		testkit.Must(t, f.Lend(t.Context(), &loans[i], int64(i)*mib+5, 100))
	}
	for i := range loans {
		if !bytes.Equal(slices.Concat(loans[i].Pieces()...), o.data[i*mib+5:][:100]) {
			t.Errorf("loan %d has wrong bytes", i)
		}
		testkit.Must(t, loans[i].Return())
	}
	if flush(c); c.pool.arena != nil || len(f.buffers) > 0 {
		t.Errorf("%d buffers stayed", len(f.buffers))
	}
}

func TestIdleBuffersGoWhileOthersAreInUse(t *testing.T) {
	c := process(t, t.TempDir(), 64*mib)
	f, other := newOrigin(0, 8*mib).in(t, c), newOrigin(1, 100).in(t, c)
	testkit.Must(t, f.check(t.Context(), 0, 8*mib))
	settle(c)
	loaded := time.Now()
	testkit.Must(t, other.check(t.Context(), 0, 1))
	settle(c)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trim(loaded)
	var memory unix.Stat_t
	testkit.Must(t, unix.Fstat(int(c.pool.arena.file.Fd()), &memory))
	if len(c.pool.buffers) != 1 || memory.Blocks*512 > hugePageBytes {
		t.Errorf("%d buffers hold %d bytes; want only the one that was read last", len(c.pool.buffers), memory.Blocks*512)
	}
}

func TestLentBytesLieAtTheirPlaces(t *testing.T) {
	c, o := process(t, t.TempDir(), 64*mib), newOrigin(0, 3*mib+7)
	f := o.in(t, c)
	testkit.Must(t, f.check(t.Context(), mib-blockBytes, 100_000))
	flush(c)
	var loan extent.Loan
	testkit.Must(t, f.Lend(t.Context(), &loan, 9, 3*mib-2))
	var got []byte
	files := make(map[extent.MappedFile]bool)
	for i, place := range loan.Places() {
		file, err := place.File.Reopen()
		testkit.Must(t, err)
		piece, err := io.ReadAll(io.NewSectionReader(file, place.Offset, int64(len(loan.Pieces()[i]))))
		if _, writeErr := file.WriteAt([]byte{1}, 0); writeErr == nil {
			t.Error("a recipient can write")
		}
		testkit.Must(t, errors.Join(err, file.Close()))
		got, files[place.File] = append(got, piece...), true
	}
	if !bytes.Equal(got, o.data[9:]) || len(files) != 2 {
		t.Errorf("read %d bytes from %d files, where the buffers and the cache file were expected", len(got), len(files))
	}
	testkit.Must(t, loan.Return())
}

func TestAFailureLeavesNoHoleInReadAhead(t *testing.T) {
	c, o := process(t, t.TempDir(), 256*mib), newOrigin(0, 100*mib)
	var down atomic.Bool
	o.instead = func(_ context.Context, w io.Writer, wanted []byte) error {
		if down.Load() {
			return io.ErrClosedPipe
		}
		_, err := w.Write(wanted)
		return err
	}
	f := o.in(t, c)
	down.Store(true)
	f.WillNeed(0, 60*mib)
	settle(c)
	f.WillNeed(60*mib, 40*mib)
	if settle(c); o.fetches.Load() > aheadFetches {
		t.Errorf("%d requests went to a store that is down", o.fetches.Load())
	}
	down.Store(false)
	time.Sleep(failureMemory)
	if n := o.fetched(func() { testkit.Must(t, f.check(t.Context(), 0, 1)); settle(c) }); n != 100*mib {
		t.Errorf("after one read succeeded, %d bytes were fetched", n)
	}
}

func TestFetchesAheadHaveOneBound(t *testing.T) {
	c, release := process(t, t.TempDir(), 256*mib), make(chan struct{})
	var started atomic.Int64
	for seed := range byte(4) {
		o := newOrigin(seed, 4*mib)
		o.instead = func(_ context.Context, w io.Writer, wanted []byte) error {
			started.Add(1)
			<-release
			_, err := w.Write(wanted)
			return err
		}
		f := o.in(t, c)
		for off := int64(0); off < 4*mib; off += 2 * blockBytes {
			f.WillNeed(off, 1)
		}
	}
	testkit.Eventually(t, "the bound", func() bool { return started.Load() >= aheadFetches })
	time.Sleep(50 * time.Millisecond)
	atOnce := started.Load()
	close(release)
	if settle(c); atOnce != aheadFetches || started.Load() != 4*4*mib/(2*blockBytes) {
		t.Errorf("%d of %d fetches ran at once", atOnce, started.Load())
	}
}

// Every kind of use at once, on more bytes than the buffers or the disk hold.
func TestRandomUseGivesRightBytes(t *testing.T) {
	c, o := process(t, t.TempDir(), 64*mib), newOrigin(0, large+12345)
	f, size := o.in(t, c), int64(len(o.data))
	var users errgroup.Group
	for seed := range uint64(8) {
		users.Go(func() (err error) {
			random := rand.New(rand.NewPCG(seed, 1))
			for i := 0; i < 60 && err == nil; i++ {
				off := random.Int64N(size)
				n := random.Int64N(min(size-off, 3*mib)) + 1
				switch random.IntN(6) {
				case 0:
					f.WillNeed(off, n)
				case 1:
					f.MayNeed(off, n)
				case 2:
					err = f.checkPinned(t.Context(), off, n)
				default:
					err = f.check(t.Context(), off, n)
				}
			}
			return err
		})
	}
	testkit.Must(t, users.Wait())
	testkit.Must(t, withinLimit(c))
}

func (o opened) checkPinned(ctx context.Context, off, n int64) error {
	var pins extent.Pins
	defer pins.Close()
	file, at, err := o.Pin(ctx, &pins, off, n)
	if err != nil {
		return err
	}
	got, err := io.ReadAll(io.NewSectionReader(file, at, n))
	if err == nil && !bytes.Equal(got, o.data[off:off+n]) {
		err = errors.New("wrong bytes are pinned")
	}
	return err
}

func TestKeepingReadsLeaveNothingUncached(t *testing.T) {
	dir, o := t.TempDir(), newOrigin(0, large)
	c := process(t, dir, 4<<30)
	f := o.in(t, c)
	f.entry().writing.Lock()
	time.AfterFunc(500*time.Millisecond, f.entry().writing.Unlock)
	testkit.Must(t, f.stream(Keeping(t.Context())))
	testkit.Must(t, o.in(t, process(t, dir, 4<<30)).stream(t.Context()))
	if stats := c.Stats(); stats.UncachedBytes > 0 || o.served.Load() != large {
		t.Errorf("fetched %d bytes, with %+v", o.served.Load(), stats)
	}
}
