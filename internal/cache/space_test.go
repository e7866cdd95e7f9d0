package cache

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"ndfs/internal/extent"
	"ndfs/internal/readahead"
	"ndfs/internal/testkit"
)

// withinLimit counts the disk's blocks at a moment when no process takes or frees any.
func withinLimit(c *Cache) error {
	return c.space.locked(func() error {
		_, used, err := c.space.scan()
		if used > c.space.limit {
			return fmt.Errorf("the cache takes %d bytes of %d", used, c.space.limit)
		}
		return err
	})
}

func TestProcessesShareASmallCache(t *testing.T) {
	dir := t.TempDir()
	origins := []*origin{newOrigin(0, 12*mib+1), newOrigin(1, 5*mib), newOrigin(2, 100_000), newOrigin(3, mib)}
	origins[3].whole = true
	var readers errgroup.Group
	for seed := range uint64(6) {
		c, random := process(t, dir, 6*mib), rand.New(rand.NewPCG(seed, 0))
		readers.Go(func() (err error) {
			for i := 0; i < 60 && err == nil; i++ {
				f := origins[random.IntN(len(origins))].in(t, c)
				size := int64(len(f.data))
				off := random.Int64N(size)
				f.extent().WillNeed(off, 2*mib)
				err = errors.Join(f.check(t.Context(), off, random.Int64N(min(size-off, mib))+1), withinLimit(c), f.Close())
				settle(c)
			}
			return err
		})
	}
	testkit.Must(t, readers.Wait())
	if served := origins[0].served.Load(); served <= 12*mib+1 {
		t.Errorf("nothing was evicted: %d bytes were fetched", served)
	}
}

func TestALargerObjectStreamsThroughOnce(t *testing.T) {
	c, o := process(t, t.TempDir(), 16*mib), newOrigin(0, 48*mib)
	var got bytes.Buffer
	testkit.Must(t, readahead.Copy(t.Context(), &got, o.in(t, c).extent()))
	testkit.Must(t, withinLimit(c))
	if !bytes.Equal(got.Bytes(), o.data) || o.served.Load() != 48*mib {
		t.Errorf("fetched %d bytes for %d, with %+v", o.served.Load(), got.Len(), c.Stats())
	}
}

func TestTheLeastRecentlyUsedGoes(t *testing.T) {
	dir := t.TempDir()
	c := process(t, dir, 8*mib)
	old, used := newOrigin(0, 3*mib).in(t, c), newOrigin(1, 3*mib).in(t, c)
	for _, f := range []opened{used, old, used, newOrigin(2, 3*mib).in(t, c)} {
		f.checkAll(t)
	}
	if n := used.fetched(func() { used.checkAll(t) }); n > 0 {
		t.Errorf("fetched %d bytes of the recent object again", n)
	}
	if old.fetched(func() { old.checkAll(t) }) == 0 {
		t.Error("the old object stayed")
	}
	smaller := process(t, dir, 2*mib)
	testkit.Must(t, smaller.Prepare())
	testkit.Must(t, withinLimit(smaller))
}

func TestLoansAndPinsOutliveEviction(t *testing.T) {
	dir, o := t.TempDir(), newOrigin(0, 16*mib)
	c := process(t, dir, 8*mib)
	f := o.in(t, c)
	var loan extent.Loan
	var pins extent.Pins
	defer pins.Close()
	testkit.Must(t, f.check(t.Context(), 0, 2000))
	flush(c)
	testkit.Must(t, f.Lend(t.Context(), &loan, 10, 1000))
	pinned, at, err := f.Pin(t.Context(), &pins, 2*mib+1, 4*mib)
	testkit.Must(t, err)
	if _, _, err := f.Pin(t.Context(), &pins, 8*mib, 6*mib); !errors.Is(err, extent.ErrNotShareable) {
		t.Errorf("pinning more than fits gives %v", err)
	}
	testkit.Must(t, f.Close())

	other := process(t, dir, 8*mib)
	newOrigin(1, 16*mib).in(t, other).checkAll(t)
	got, err := io.ReadAll(io.NewSectionReader(pinned, at, 4*mib))
	if err != nil || !bytes.Equal(got, o.data[2*mib+1:][:4*mib]) || !bytes.Equal(loan.Pieces()[0], o.data[10:1010]) {
		t.Errorf("held bytes changed: %v", err)
	}
	testkit.Must(t, errors.Join(withinLimit(other), loan.Return()))

	pins.Close()
	time.Sleep(evictionPause)
	_, _, err = newOrigin(2, 6*mib).in(t, other).Pin(t.Context(), &pins, 0, 6*mib)
	testkit.Must(t, err)
}

func TestAnnouncementsAreFetchedInLargeRequests(t *testing.T) {
	c, o := process(t, t.TempDir(), 256*mib), newOrigin(0, 40*mib)
	f := o.in(t, c)
	f.WillNeed(mib, 9*mib)
	if settle(c); o.served.Load() != 9*mib || o.fetches.Load() < 4 || o.fetches.Load() > 20 {
		t.Errorf("%d bytes came in %d requests", o.served.Load(), o.fetches.Load())
	}
	f.MayNeed(0, 40*mib)
	settle(c)
	if f.checkAll(t); o.served.Load() != 40*mib || c.Stats().Misses > 0 {
		t.Errorf("fetched %d bytes, with %+v", o.served.Load(), c.Stats())
	}
}
