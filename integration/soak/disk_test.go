package soak

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
)

// disk holds a cache or a spool. It is a small ext4 whose image lies in a tmpfs, so that it can
// run out of room in two ways: openly, or like a thin volume that loses writes.
type disk struct {
	t *testing.T
	// dir is the cache or the spool. It lies in root, and the image of that in backing.
	dir, root, backing string
}

// canMakeDisks counts as a skipped test if the answer is no.
func canMakeDisks(t *testing.T) (can bool) {
	t.Run("with failing disks and replaced daemons", func(t *testing.T) {
		testkit.NeedRoot(t)
		if result := testkit.Finish(t, testkit.Command(t, "/usr/sbin/losetup", "--find")); result.Status != 0 {
			t.Skipf("this host has no loop device to give: %s", result.Stderr)
		}
		can = true
	})
	return can
}

// soundDisk is an ordinary folder, which can be neither filled nor broken.
func soundDisk(t *testing.T) *disk { return &disk{t: t, dir: filepath.Join(t.TempDir(), "cache")} }

func smallDisk(t *testing.T) *disk { return diskOf(t, 3*cacheBytes/mib) }

func diskOf(t *testing.T, sizeMiB int) *disk {
	d := &disk{t: t, root: t.TempDir(), backing: t.TempDir()}
	d.dir = filepath.Join(d.root, "cache")
	testkit.Must(t, unix.Mount("tmpfs", d.backing, "tmpfs", 0, fmt.Sprintf("size=%dm", sizeMiB)))
	t.Cleanup(d.remove)
	image := filepath.Join(d.backing, "image")
	testkit.Output(t, testkit.Command(t, "/usr/sbin/mkfs.ext4", "-q", "-b", "4096", "-N", "2048", "-m", "0", "-J", "size=4",
		"-E", "nodiscard,lazy_journal_init=0,lazy_itable_init=0", image, fmt.Sprintf("%dM", sizeMiB)))
	// With dioread_lock, a write that was lost reads as zeros, and not as an error.
	testkit.Output(t, testkit.Command(t, "mount", "-o", "loop,dioread_lock,errors=remount-ro", image, d.root))
	return d
}

// remove frees the disk once its last file is closed. It may be called again.
func (d *disk) remove() {
	_ = unix.Unmount(d.root, unix.MNT_DETACH)
	_ = unix.Unmount(d.backing, unix.MNT_DETACH)
}

// fill leaves the disk no room for a time.
func (d *disk) fill(ctx context.Context, length time.Duration) {
	d.occupy(ctx, d.root, length, func() {})
}

// fail has the disk lose writes for a time, and reports whether it did. The file
// system may never recover.
func (d *disk) fail(ctx context.Context, length time.Duration) (lost bool) {
	testkit.Output(d.t, testkit.Command(d.t, "/usr/sbin/fstrim", d.root))
	d.occupy(ctx, d.backing, length, func() {
		// A loss shows only when the pages have left memory.
		files, _ := filepath.Glob(d.dir + "/*/*-*") // the pattern is sound
		for _, name := range files {
			if file, err := os.Open(name); err == nil {
				_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
				file.Close()
			}
		}
		lost = lost || d.probe() != nil
	})
	return lost
}

func (d *disk) probe() error {
	file, err := os.CreateTemp(d.root, "probe")
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, 64<<10))
	return errors.Join(err, file.Sync(), file.Close())
}

// occupy takes all the room in dir, and all that is freed there, for a time.
func (d *disk) occupy(ctx context.Context, dir string, length time.Duration, meanwhile func()) {
	filler, err := os.Create(filepath.Join(dir, "filler"))
	testkit.Must(d.t, err)
	defer os.Remove(filler.Name())
	defer filler.Close()
	ctx, cancel := context.WithTimeout(ctx, length)
	defer cancel()
	var size int64
	for going := true; going; going = pause(ctx, 200*time.Millisecond) {
		for _, step := range []int64{mib, 4 << 10} {
			for err = nil; err == nil; {
				if err = unix.Fallocate(int(filler.Fd()), 0, size, step); err == nil {
					size += step
				}
			}
		}
		if !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.EINTR) {
			d.t.Fatalf("filling %s: %v", dir, err)
		}
		meanwhile()
	}
}
