// Package mount attaches FUSE connections to directories, replaces them and detaches
// them, as root or through fusermount3. Its errors say what to do.
package mount

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	devicePath = "/dev/fuse"
	subtype    = "ndfs"
	// fsType is what the mount table shows.
	fsType = "fuse." + subtype
)

// Options describe a mount, which is always nosuid and nodev.
type Options struct {
	// Source is shown in the mount table.
	Source     string
	AllowOther bool
	NoExec     bool
	Writable   bool
	MaxRead    int
}

// Mount is a mount that this process made.
type Mount struct {
	Entry
	// Device is the descriptor on which its requests arrive.
	Device int
}

// Attach mounts on a directory that Prepare returned. Whoever touches it waits
// until the device is served.
func Attach(dir string, opts Options) (*Mount, error) {
	device, err := openDevice()
	if err != nil {
		return nil, err
	}
	if err = attachDirectly(device, dir, opts); err != nil {
		_ = unix.Close(device)
		if !errors.Is(err, unix.EPERM) {
			return nil, fmt.Errorf("mount on %s: %w", dir, err)
		}
		if device, err = attachByHelper(dir, opts); err != nil {
			return nil, err
		}
	}
	entry, _, err := At(dir)
	if err != nil {
		return nil, errors.Join(err, unix.Close(device), detach(dir, forcibly))
	}
	return &Mount{entry, device}, nil
}

// Check reports what would keep this user from mounting anything.
func Check() error {
	device, err := openDevice()
	if err != nil {
		return err
	}
	_ = unix.Close(device)
	if !Privileged() {
		_, err = findHelper()
	}
	return err
}

// Privileged reports whether this process has CAP_SYS_ADMIN, with which it mounts
// by itself and may use passthrough.
func Privileged() bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&(1<<unix.CAP_SYS_ADMIN) != 0
}

func openDevice() (int, error) {
	const without = "; `ndfs serve` and the other commands need no FUSE"
	device, err := unix.Open(devicePath, unix.O_RDWR|unix.O_CLOEXEC, 0)
	switch {
	case err == nil:
		return device, nil
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) || errors.Is(err, unix.ENXIO):
		return 0, fmt.Errorf("%s is missing: run `modprobe fuse`, or start the container with --device %[1]s%s", devicePath, without)
	case errors.Is(err, fs.ErrPermission):
		return 0, fmt.Errorf("%s is closed to this user: have root run `chmod 666 %[1]s`, as udev would, or start the container with --device %[1]s%s", devicePath, without)
	}
	return 0, &fs.PathError{Op: "open", Path: devicePath, Err: err}
}

func attachDirectly(device int, dir string, opts Options) error {
	flags := uintptr(unix.MS_NOSUID | unix.MS_NODEV)
	if !opts.Writable {
		flags |= unix.MS_RDONLY
	}
	if opts.NoExec {
		flags |= unix.MS_NOEXEC
	}
	data := fmt.Sprintf("fd=%d,rootmode=%o,user_id=%d,group_id=%d,%s", device, unix.S_IFDIR, os.Geteuid(), os.Getegid(), opts.forKernel())
	return unix.Mount(opts.Source, dir, fsType, flags, data)
}

func (o Options) forKernel() string {
	options := "max_read=" + strconv.Itoa(o.MaxRead)
	if o.AllowOther {
		options += ",allow_other"
	}
	return options
}

// SetReadahead lets the kernel read further ahead than the 128 KiB that it offers
// a daemon. Only root may, and only once the device is served.
func (m *Mount) SetReadahead(bytes int) error {
	return writeSetting(fmt.Sprintf("/sys/class/bdi/%d:%d/read_ahead_kb", m.major, m.minor), bytes>>10)
}

func writeSetting(path string, value int) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(file, value)
	return errors.Join(err, file.Close())
}

// Leave unmounts, busy or not, unless the mount has already gone from its place.
func (m *Mount) Leave() error { return m.leave(forcibly) }

// Detach is Leave for a mount that is served, and so may be replaced at any moment.
// Open files go on working, unless root aborts them.
func (m *Mount) Detach(abort bool) error {
	defer lock(m.Dir)()
	// Once a mount has ended, the kernel may give its numbers to the next one.
	device := []unix.PollFd{{Fd: int32(m.Device)}}
	if _, _ = unix.Poll(device, 0); device[0].Revents != 0 {
		return nil
	}
	if abort {
		return m.leave(forcibly)
	}
	return m.leave(lazily)
}

func (m *Mount) leave(how int) error {
	if now, _, err := At(m.Dir); err != nil || now != m.Entry {
		return err
	}
	return detach(m.Dir, how)
}
