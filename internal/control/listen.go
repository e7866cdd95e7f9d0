package control

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/internal/wire"
)

// lastCall is how long a socket that has lost its name still accepts those who had found it.
const lastCall = 100 * time.Millisecond

var errInUse = errors.New("another daemon is listening there")

// Socket is a listening socket. Connections wait until a Server takes it over.
type Socket struct {
	// Path is absolute.
	Path string

	// name is where the socket is now. It differs from Path only before TakeOver.
	name     string
	listener *net.UnixListener
	file     fs.FileInfo
	public   bool
}

// Listen makes a socket at path, in place of one that a dead daemon has left.
// Unless it is public, only this user may use it.
func Listen(path string, public bool) (*Socket, error) {
	s := &Socket{public: public}
	var err error
	if s.Path, err = filepath.Abs(path); err == nil {
		s.name = s.Path
		err = s.listen()
	}
	if err != nil {
		return nil, fmt.Errorf("socket %s: %w", path, err)
	}
	return s, nil
}

// ListenDefault is Listen at a path of its own choosing. A daemon with the same
// identity gets the same path if it is free, so dead sockets do not pile up.
func ListenDefault(identity string, public bool) (*Socket, error) {
	dir, err := RuntimeDir(public)
	if err != nil {
		return nil, fmt.Errorf("no folder for the socket, so name one with --socket: %w", err)
	}
	for attempt := 0; ; attempt++ {
		sum := sha256.Sum256(fmt.Append(nil, identity, attempt))
		socket, err := Listen(filepath.Join(dir, fmt.Sprintf("%x.sock", sum[:8])), public)
		if !errors.Is(err, errInUse) {
			return socket, err
		}
	}
}

// RuntimeDir makes and returns this user's folder for sockets. Other users can enter a public one.
func RuntimeDir(public bool) (string, error) {
	var candidates []string
	// Other users cannot enter a runtime folder.
	if runtime := os.Getenv("XDG_RUNTIME_DIR"); filepath.IsAbs(runtime) && !public && checkOwned(runtime) == nil {
		candidates = append(candidates, filepath.Join(runtime, "ndfs"))
	}
	if os.Geteuid() == 0 {
		candidates = append(candidates, "/run/ndfs")
	}
	var problems []error
	for _, dir := range append(candidates, filepath.Join(os.TempDir(), fmt.Sprint("ndfs-", os.Geteuid()))) {
		err := makeOwnDir(dir)
		if err == nil {
			return dir, nil
		}
		problems = append(problems, err)
	}
	return "", errors.Join(problems...)
}

// makeOwnDir makes a folder in which only this user can put or replace a socket.
func makeOwnDir(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := checkOwned(dir); err != nil {
		return err
	}
	if err := os.Chmod(dir, 0o711); err != nil {
		return err
	}
	return unix.Access(dir, unix.W_OK)
}

func checkOwned(dir string) error {
	var stat unix.Stat_t
	if err := unix.Lstat(dir, &stat); err != nil {
		return &fs.PathError{Op: "stat", Path: dir, Err: err}
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR || int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not a folder of this user", dir)
	}
	return nil
}

func (s *Socket) listen() error {
	if err := removeDead(s.Path); err != nil {
		return err
	}
	var err error
	s.listener, err = wire.Listen(s.Path)
	if errors.Is(err, syscall.EADDRINUSE) {
		return errInUse
	} else if err != nil {
		return err
	}
	s.listener.SetUnlinkOnClose(false)
	// Another user may connect before the mode is set, but the server checks who each peer is.
	mode := fs.FileMode(0o600)
	if s.public {
		mode = 0o666
	}
	if s.file, err = os.Lstat(s.Path); err == nil {
		err = os.Chmod(s.Path, mode)
	}
	if err != nil {
		s.Close()
	}
	return err
}

func removeDead(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSocket {
		return errors.New("a file that is not a socket has that name")
	}
	socket, err := wire.Dial(path)
	if err == nil {
		_ = socket.Close()
		return errInUse
	} else if !errors.Is(err, syscall.ECONNREFUSED) {
		return err
	}
	return os.Remove(path)
}

// Close stops listening and removes the socket, unless another file has replaced it.
func (s *Socket) Close() {
	s.remove()
	_ = s.listener.Close()
}

func (s *Socket) isPublic() bool { return s.public }

func (s *Socket) accept() (*net.UnixConn, error) {
	socket, err := s.listener.AcceptUnix()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = s.listener.Close()
		return nil, net.ErrClosed
	}
	return socket, err
}

func (s *Socket) retire() {
	s.remove()
	_ = s.listener.SetDeadline(time.Now().Add(lastCall))
}

func (s *Socket) remove() {
	if now, err := os.Lstat(s.name); err == nil && os.SameFile(now, s.file) {
		_ = os.Remove(s.name) // if this fails, the next daemon removes it
	}
}

// peerUser returns the user who connected.
func peerUser(socket *net.UnixConn) (int, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var credentials *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) {
		credentials, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err = errors.Join(controlErr, err); err != nil {
		return 0, err
	}
	return int(credentials.Uid), nil
}
