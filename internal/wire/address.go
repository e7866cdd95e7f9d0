package wire

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// Dial connects to the socket at a path of any length.
func Dial(path string) (socket *net.UnixConn, err error) {
	err = withAddress(path, func(address *net.UnixAddr) (err error) {
		socket, err = net.DialUnix("unix", nil, address)
		return err
	})
	return socket, err
}

// Listen makes a socket at a path of any length.
func Listen(path string) (listener *net.UnixListener, err error) {
	err = withAddress(path, func(address *net.UnixAddr) (err error) {
		listener, err = net.ListenUnix("unix", address)
		return err
	})
	return listener, err
}

// withAddress names a socket through a descriptor of its directory, because the
// address of a socket holds only 107 bytes.
func withAddress(path string, use func(*net.UnixAddr) error) error {
	dir, err := os.OpenFile(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	err = use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))})
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno // the name under /proc would mean nothing to a user
	}
	return err
}
