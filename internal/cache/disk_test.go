package cache

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
)

// answerFallocate makes the calls with one mode do nothing, and return err.
func answerFallocate(t *testing.T, refused uint32, err error) {
	t.Cleanup(func() { fallocate = unix.Fallocate })
	fallocate = func(fd int, mode uint32, off, n int64) error {
		if mode == refused {
			return err
		}
		return unix.Fallocate(fd, mode, off, n)
	}
}

func withoutDescriptors(t *testing.T, work func()) {
	var limit unix.Rlimit
	testkit.Must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	testkit.Must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max}))
	defer func() { testkit.Must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()
	work()
}

// keep reads all of an object, and waits for the disk.
func (o opened) keep(t *testing.T) {
	t.Helper()
	testkit.Must(t, o.check(Keeping(t.Context()), 0, int64(len(o.data))))
	flush(o.cache)
}

// ZFS accepts fallocate, and leaves the file sparse.
func TestTheLimitHoldsWhereNothingIsAllocated(t *testing.T) {
	answerFallocate(t, 0, nil)
	c := process(t, t.TempDir(), 8*mib)
	newOrigin(0, 24*mib).in(t, c).keep(t)
	testkit.Must(t, withinLimit(c))
	if counted := c.Stats().Bytes; counted < 4*mib {
		t.Errorf("the status counts %d bytes", counted)
	}
	testkit.Contains(t, fmt.Sprint(c.Shortcomings()), "allocate")
}

func TestWithoutHolesOnlyWholeFilesAreEvicted(t *testing.T) {
	answerFallocate(t, punchHole, unix.EOPNOTSUPP)
	c, log := process(t, t.TempDir(), 8*mib), new(bytes.Buffer)
	c.LogTo(slog.New(slog.NewTextHandler(log, nil)))
	first := newOrigin(0, 6*mib).in(t, c)
	first.keep(t)
	second := newOrigin(1, 4*mib).in(t, c)
	second.keep(t)
	if n := first.fetched(func() { first.checkAll(t) }); n > 0 {
		t.Errorf("%d bytes were forgotten, although that freed nothing", n)
	}
	testkit.Must(t, first.Close())
	time.Sleep(evictionPause)
	second.keep(t)
	if n := second.fetched(func() { second.checkAll(t) }); n > 0 {
		t.Errorf("%d bytes found no room, although a whole file could go", n)
	}
	testkit.Must(t, withinLimit(c))
	testkit.Contains(t, log.String(), "holes")
	testkit.Contains(t, fmt.Sprint(c.Shortcomings()), "holes")
}

func TestCachingResumesOnceThereAreDescriptors(t *testing.T) {
	prepared, unprepared := process(t, t.TempDir(), 64*mib), process(t, t.TempDir(), 64*mib)
	testkit.Must(t, prepared.Prepare())
	var files []opened
	withoutDescriptors(t, func() {
		for _, c := range []*Cache{prepared, unprepared} {
			files = append(files, newOrigin(0, 2*mib).in(t, c))
		}
	})
	testkit.Must(t, files[0].check(t.Context(), 0, mib)) // these blocks stay in their buffer
	time.Sleep(reopenPause)
	for _, f := range files {
		f.checkAll(t)
		again := f.in(t, process(t, f.cache.dir, 64*mib))
		if n := f.fetched(func() { again.checkAll(t) }); n > 0 {
			t.Errorf("%d bytes were not cached", n)
		}
	}
}

func TestTheLimitHoldsWithoutDescriptors(t *testing.T) {
	c := process(t, t.TempDir(), 8*mib)
	f := newOrigin(0, 24*mib).in(t, c)
	withoutDescriptors(t, func() { f.keep(t) })
	testkit.Must(t, withinLimit(c))
}

// After an error, ext4 makes itself read-only. A damaged block then cannot be forgotten.
func TestDamageThatCannotBeMendedIsReadAround(t *testing.T) {
	o := newOrigin(0, mib)
	o.whole = true
	dir := t.TempDir()
	o.in(t, process(t, dir, 64*mib)).checkAll(t)
	f := o.in(t, process(t, dir, 64*mib))
	overwrite(t, f, 0, []byte("damage"))
	readOnly, err := os.Open(f.entry().file.Name())
	testkit.Must(t, err)
	defer readOnly.Close()
	testkit.Must(t, unix.Dup3(int(readOnly.Fd()), int(f.entry().file.Fd()), unix.O_CLOEXEC))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	testkit.Must(t, f.check(ctx, 0, 100))
}
