package doctor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"ndfs/internal/mount"
)

// trialMount mounts on a temporary directory and unmounts again. That finds what
// mount.Check cannot, such as a container's security profile. It reports whether
// the kernel offered passthrough.
func trialMount() (passthrough bool, err error) {
	if err := mount.Check(); err != nil {
		return false, err
	}
	temporary, err := os.MkdirTemp("", "ndfs-trial-")
	if err != nil {
		return false, fmt.Errorf("%w: set TMPDIR to a directory that this user can write", err)
	}
	defer os.Remove(temporary)
	dir, _, err := mount.Prepare(temporary)
	if err != nil {
		return false, err
	}
	m, err := mount.Attach(dir, mount.Options{Source: "trial", MaxRead: os.Getpagesize()})
	if err != nil {
		return false, err
	}
	offer, err := readOffer(m.Device)
	// Closing comes first, so that nothing can wait on a mount that nobody serves.
	return offer.Flags64()&fuse.CAP_PASSTHROUGH != 0, errors.Join(err, unix.Close(m.Device), m.Leave())
}

// readOffer returns the kernel's first request, which is queued as it mounts.
func readOffer(device int) (offer fuse.InitIn, err error) {
	request := make([]byte, 64<<10) // the kernel refuses a small buffer
	if _, err := unix.Read(device, request); err != nil {
		return offer, &os.PathError{Op: "read", Path: "/dev/fuse", Err: err}
	}
	_, err = binary.Decode(request, binary.NativeEndian, &offer)
	return offer, err
}
