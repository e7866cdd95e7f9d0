package mount

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// moveMountBeneath is MOVE_MOUNT_BENEATH, of Linux 6.5.
const moveMountBeneath = 0x200

// lockWait bounds the wait for a mount point's lock. ndfs holds it for milliseconds,
// so a holder that takes longer is stopped, or is another program.
const lockWait = 2 * time.Second

// lock keeps other daemons from changing what is mounted on dir. It locks the parent,
// since dir itself is what changes. If that cannot be done, the caller goes on without.
func lock(dir string) (unlock func()) {
	parent, err := unix.Open(filepath.Dir(dir), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return func() {}
	}
	deadline := time.Now().Add(lockWait)
	for errors.Is(unix.Flock(parent, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
	return func() { _ = unix.Close(parent) }
}

// Replacement is a mount that is ready to take another's place.
type Replacement struct {
	old  Entry
	opts Options
	// tree is the new mount, attached nowhere, and device has its requests. Both are -1
	// for a user who cannot move mounts, and device is -1 once it is served.
	tree, device int
	unlock       func()
}

// NewReplacement mounts on a temporary directory, so that a failure leaves the old mount
// untouched. The caller calls Lock, Swap and Close.
func NewReplacement(old Entry, opts Options) (*Replacement, error) {
	r := &Replacement{old: old, opts: opts, tree: -1, device: -1, unlock: func() {}}
	if err := r.mountAside(); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Lock keeps other daemons from the mount point until Close. It fails if the old mount has gone.
func (r *Replacement) Lock() error {
	r.unlock = lock(r.old.Dir)
	now, _, err := At(r.old.Dir)
	if err == nil && now != r.old {
		return fmt.Errorf("%s was replaced or unmounted while this daemon started: try again", r.old.Dir)
	}
	return err
}

func (r *Replacement) mountAside() error {
	dir, err := os.MkdirTemp("", "ndfs-replace-")
	if err != nil {
		return fmt.Errorf("no folder in which to try the new mount, so set TMPDIR: %w", err)
	}
	defer os.Remove(dir)
	resolved, err := Resolve(dir)
	if err != nil {
		return err
	}
	trial, err := Attach(resolved, r.opts)
	if err != nil {
		return err
	}
	if tree, err := unix.OpenTree(unix.AT_FDCWD, resolved, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC); err == nil {
		r.tree, r.device = tree, trial.Device
	} else {
		_ = unix.Close(trial.Device)
	}
	return detach(resolved, lazily)
}

// Swap puts the new mount in the old one's place. What is open in the old one goes on
// working. serve must start to answer the device's requests, and owns the device.
func (r *Replacement) Swap(serve func(device int) error) (*Mount, error) {
	if r.tree < 0 {
		return r.remount(serve)
	}
	device := r.device
	r.device = -1
	if err := serve(device); err != nil {
		return nil, err
	}
	// Beneath the old mount, the new one is there at the instant that the old one goes.
	isBeneath := r.move(moveMountBeneath) == nil
	if err := detach(r.old.Dir, lazily); err != nil {
		return nil, err
	}
	if !isBeneath {
		if err := r.move(0); err != nil {
			return nil, r.lost(err)
		}
	}
	entry, _, err := At(r.old.Dir)
	return &Mount{entry, device}, err
}

func (r *Replacement) move(flags int) error {
	return os.NewSyscallError("move_mount", unix.MoveMount(r.tree, "", unix.AT_FDCWD, r.old.Dir, unix.MOVE_MOUNT_F_EMPTY_PATH|flags))
}

// remount leaves the bare directory in view between its two steps.
func (r *Replacement) remount(serve func(device int) error) (*Mount, error) {
	if err := detach(r.old.Dir, lazily); err != nil {
		return nil, err
	}
	m, err := Attach(r.old.Dir, r.opts)
	if err != nil {
		return nil, r.lost(err)
	}
	if err := serve(m.Device); err != nil {
		return nil, r.lost(errors.Join(err, m.Leave()))
	}
	return m, nil
}

func (r *Replacement) lost(err error) error {
	return fmt.Errorf("the old mount has left %s, and the new one failed: %w", r.old.Dir, err)
}

// Close ends the new mount too, unless Swap has put it in place.
func (r *Replacement) Close() {
	for _, fd := range []int{r.device, r.tree} {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
	r.unlock()
}

// AwaitReplacement returns true once another mount of ndfs has this one's place. It
// returns false if there is none when ended is closed.
func (m *Mount) AwaitReplacement(ended <-chan struct{}) bool {
	if watchTable(ended, func() bool {
		now, _, _ := At(m.Dir)
		return now.IsOurs() && now != m.Entry
	}) {
		return true
	}
	<-ended
	// A replacement may be between its two steps. It may also have got this mount's numbers.
	defer lock(m.Dir)()
	now, _, _ := At(m.Dir)
	return now.IsOurs()
}
