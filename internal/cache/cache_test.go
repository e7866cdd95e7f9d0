package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"ndfs/internal/extent"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/storetest"
)

const mib = 1 << 20

// origin is an object that counts what is fetched of it.
type origin struct {
	key             string
	data            []byte
	whole           bool
	fetches, served atomic.Int64
	// instead, if set, answers fetches.
	instead func(ctx context.Context, w io.Writer, wanted []byte) error
}

func newOrigin(seed byte, size int) *origin {
	return &origin{key: fmt.Sprint(seed), data: storetest.Noise(seed, size)}
}

func (o *origin) fetch(ctx context.Context, w io.Writer, off, n int64) error {
	o.fetches.Add(1)
	o.served.Add(n)
	if o.instead != nil {
		return o.instead(ctx, w, o.data[off:off+n])
	}
	// As a socket does, it ends with a short piece.
	cut := max(off, off+n-100)
	_, err := io.Copy(w, struct{ io.Reader }{io.MultiReader(bytes.NewReader(o.data[off:cut]), bytes.NewReader(o.data[cut:off+n]))})
	return err
}

// opened is an origin as one process sees it.
type opened struct {
	*File
	*origin
}

// process returns a cache that shares only the directory with others, as another process would.
func process(t *testing.T, dir string, limit int64) *Cache {
	c := New(dir, limit)
	t.Cleanup(func() { settle(c); c.Close() })
	return c
}

func (o *origin) in(t *testing.T, c *Cache) opened {
	f := c.Open(Object{Key: o.key, Size: int64(len(o.data)), Fetch: o.fetch, Whole: o.whole})
	t.Cleanup(func() {
		if f.ctx.Err() == nil {
			f.Close()
		}
	})
	return opened{f, o}
}

func (o opened) extent() extent.Extent {
	return extent.Extent{Source: o.File, Length: int64(len(o.data))}
}

// check reads a range, and fails unless it is right.
func (o opened) check(ctx context.Context, off, n int64) error {
	got := make([]byte, n)
	if err := o.extent().ReadFull(ctx, got, off); err != nil {
		return err
	}
	if !bytes.Equal(got, o.data[off:off+n]) {
		return fmt.Errorf("%d bytes at %d are wrong", n, off)
	}
	return nil
}

func (o opened) checkAll(t *testing.T) {
	t.Helper()
	testkit.Must(t, o.check(t.Context(), 0, int64(len(o.data))))
	flush(o.cache)
}

// fetched returns the bytes that work made the origin send.
func (o *origin) fetched(work func()) int64 {
	before := o.served.Load()
	work()
	return o.served.Load() - before
}

// settle waits until all that was announced is fetched, and written.
func settle(c *Cache) {
	for busy := true; busy; time.Sleep(time.Millisecond) {
		c.mu.Lock()
		busy = c.dispatching || c.fetches > 0 || c.writers > 0 || len(c.computing) > 0
		c.mu.Unlock()
	}
}

// flush leaves the bytes on the disk alone.
func flush(c *Cache) {
	settle(c)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trim(time.Now())
}

func TestEachBlockIsFetchedOnce(t *testing.T) {
	dir, o := t.TempDir(), newOrigin(0, 9*mib+5)
	c := process(t, dir, 64*mib)
	f, size := o.in(t, c), int64(len(o.data))
	var readers errgroup.Group
	for seed := range uint64(16) {
		readers.Go(func() (err error) {
			random := rand.New(rand.NewPCG(seed, 0))
			for i := 0; i < 20 && err == nil; i++ {
				off := random.Int64N(size)
				f.extent().WillNeed(random.Int64N(size), mib)
				err = f.check(t.Context(), off, random.Int64N(min(size-off, 300_000))+1)
			}
			return err
		})
	}
	testkit.Must(t, readers.Wait())
	f.checkAll(t)
	o.in(t, process(t, dir, 64*mib)).checkAll(t)
	if settle(c); o.served.Load() != size {
		t.Errorf("fetched %d bytes of an object of %d", o.served.Load(), size)
	}
	if stats := c.Stats(); stats.Hits == 0 || stats.Misses == 0 || stats.Bypassed > 0 || stats.Bytes < size {
		t.Errorf("stats = %+v", stats)
	}
}

func TestSizesAtTheEdges(t *testing.T) {
	c := process(t, t.TempDir(), 64*mib)
	for seed, size := range []int{0, 1, blockBytes - 1, blockBytes, blockBytes + 1, wholeBatchBytes, segmentBytes, segmentBytes + 1} {
		for _, whole := range []bool{false, true} {
			o := newOrigin(byte(seed), size)
			o.key, o.whole = fmt.Sprint(size, whole), whole
			f := o.in(t, c)
			f.checkAll(t)
			if f.checkAll(t); o.served.Load() != int64(size) {
				t.Errorf("fetched %d bytes of %d", o.served.Load(), size)
			}
		}
	}
}

func TestAFailedFetchLeavesNoWrongBytes(t *testing.T) {
	broken := errors.New("broken")
	for name, instead := range map[string]func(w io.Writer, wanted []byte) error{
		"error": func(w io.Writer, wanted []byte) error { _, _ = w.Write(wanted[:len(wanted)/2]); return broken },
		"short": func(w io.Writer, wanted []byte) error { _, err := w.Write(wanted[1:][:100]); return err },
		"long":  func(w io.Writer, wanted []byte) error { _, err := w.Write(append(bytes.Clone(wanted), 0)); return err },
		"panic": func(io.Writer, []byte) error { panic(broken) },
	} {
		t.Run(name, func(t *testing.T) {
			dir, o := t.TempDir(), newOrigin(0, mib-1)
			o.instead = func(_ context.Context, w io.Writer, wanted []byte) error { return instead(w, wanted) }
			f := o.in(t, process(t, dir, 64*mib))
			for range 2 {
				if err := f.extent().ReadFull(t.Context(), make([]byte, mib-1), 0); err == nil {
					t.Error("the read succeeded")
				}
			}
			newOrigin(0, mib-1).in(t, process(t, dir, 64*mib)).checkAll(t)
		})
	}
}

func TestAWholeObjectIsServedOnlyOnceItIsSound(t *testing.T) {
	dir, o := t.TempDir(), newOrigin(0, 3*mib)
	unsound := errors.New("wrong checksum")
	o.whole, o.instead = true, func(_ context.Context, w io.Writer, wanted []byte) error {
		_, _ = w.Write(make([]byte, len(wanted)))
		return unsound
	}
	if err := o.in(t, process(t, dir, 64*mib)).check(t.Context(), 0, 1); !errors.Is(err, unsound) {
		t.Errorf("got %v", err)
	}
	newOrigin(0, 3*mib).in(t, process(t, dir, 64*mib)).checkAll(t)
}

func TestAFetchOutlivesTheReadThatBeganIt(t *testing.T) {
	o, release := newOrigin(0, 100), make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	o.instead = func(ctx context.Context, w io.Writer, wanted []byte) error {
		cancel()
		<-release
		_, err := w.Write(wanted)
		return errors.Join(err, ctx.Err())
	}
	f := o.in(t, process(t, t.TempDir(), 64*mib))
	if err := f.check(ctx, 0, 1); !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupted read gives %v", err)
	}
	close(release)
	if f.checkAll(t); o.fetches.Load() != 1 {
		t.Errorf("%d fetches", o.fetches.Load())
	}
}

func overwrite(t *testing.T, f opened, off int64, data []byte) {
	t.Helper()
	_, err := f.entry().file.WriteAt(data, off)
	testkit.Must(t, err)
}

func TestDamageIsFoundAndMended(t *testing.T) {
	dir, o := t.TempDir(), newOrigin(0, 2*mib)
	first := o.in(t, process(t, dir, 64*mib))
	first.checkAll(t)
	first.SetNote([]byte("an index"))
	if note := o.in(t, process(t, dir, 64*mib)).Note(); string(note) != "an index" {
		t.Errorf("note = %q", note)
	}
	// As after a power cut, which kept the checksums and lost a page.
	overwrite(t, first, mib, make([]byte, 4096))
	overwrite(t, first, first.entry().noteAt()+noteHeaderBytes, []byte("A"))
	second := o.in(t, process(t, dir, 64*mib))
	if n := o.fetched(func() { second.checkAll(t) }); n != blockBytes || second.Note() != nil {
		t.Errorf("fetched %d bytes again, and found the note %q", n, second.Note())
	}
	testkit.Must(t, first.entry().file.Truncate(mib/2))
	o.in(t, process(t, dir, 64*mib)).checkAll(t)
}

func TestAWriteThatIsLostAfterAReadIsFound(t *testing.T) {
	o := newOrigin(0, 2*mib)
	f := o.in(t, process(t, t.TempDir(), 64*mib))
	f.checkAll(t)
	f.entry().trust.syncing.Lock() // the disk has not answered yet
	defer f.entry().trust.syncing.Unlock()
	f.checkAll(t)
	overwrite(t, f, mib, make([]byte, 4096))
	if n := o.fetched(func() { f.checkAll(t) }); n != blockBytes {
		t.Errorf("fetched %d bytes again", n)
	}
}

func TestAStoppedProcessHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	dir, cached := t.TempDir(), newOrigin(0, 2*mib)
	stopped := cached.in(t, process(t, dir, 64*mib))
	stopped.checkAll(t)
	// It is in the middle of an eviction.
	if !tryWriteLock(stopped.entry().space.usage, 0, 0) || !tryWriteLock(stopped.entry().file, 0, segmentBytes) {
		t.Fatal("the locks are taken")
	}
	c := process(t, dir, 64*mib)
	cached.in(t, c).checkAll(t)
	newOrigin(1, mib).in(t, c).checkAll(t)
	before := c.Stats().Bypassed
	unlock(stopped.entry().space.usage, 0, 0)
	if newOrigin(2, mib).in(t, c).checkAll(t); before == 0 || c.Stats().Bypassed != before {
		t.Errorf("%d writes failed while it was stopped, and then: %+v", before, c.Stats())
	}
}

func TestTheDirectoryMayBeDeleted(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cache")
	c := process(t, dir, 64*mib)
	before := newOrigin(0, 4*mib).in(t, c)
	before.checkAll(t)
	testkit.Must(t, os.RemoveAll(dir))
	before.checkAll(t)
	after := newOrigin(1, mib).in(t, c)
	after.checkAll(t)
	if stats := c.Stats(); stats.Bypassed > 0 || stats.Bytes > 2*mib || stats.Bytes < mib {
		t.Errorf("stats = %+v", stats)
	}
}

func TestAnUnusableDirectoryIsBypassed(t *testing.T) {
	c := process(t, filepath.Join(os.DevNull, "cache"), 0)
	newOrigin(0, mib).in(t, c).checkAll(t)
	if c.Prepare() == nil || c.Stats().Bypassed == 0 {
		t.Errorf("Prepare gives %v, with %+v", c.Prepare(), c.Stats())
	}
}
