package mount

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"
)

// helperNames are those of FUSE 3 and FUSE 2, whose helpers take the same requests.
var helperNames = []string{"fusermount3", "fusermount"}

// findHelper looks beyond PATH, because mount(8) and cron set it to little or nothing.
func findHelper() (string, error) {
	for _, name := range helperNames {
		for _, dir := range []string{"", "/usr/bin/", "/bin/", "/usr/local/bin/"} {
			if found, err := exec.LookPath(dir + name); err == nil {
				return found, nil
			}
		}
	}
	return "", errors.New("fusermount3 is missing, as is fusermount, and only root mounts without them: install the fuse3 package")
}

// runHelper runs fusermount3. If socket is not nil, the helper sends a descriptor on it.
func runHelper(socket *os.File, args ...string) error {
	helper, err := findHelper()
	if err != nil {
		return err
	}
	cmd := exec.Command(helper, args...)
	cmd.Env = []string{"LC_ALL=C"}
	if socket != nil {
		cmd.Env, cmd.ExtraFiles = append(cmd.Env, "_FUSE_COMMFD=3"), []*os.File{socket}
	}
	output, err := cmd.CombinedOutput()
	if message := strings.TrimSpace(string(output)); err != nil && message != "" {
		return errors.New(message)
	}
	return err
}

func attachByHelper(dir string, opts Options) (int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socketpair", err)
	}
	defer unix.Close(pair[0])
	source := strings.NewReplacer(`\`, `\\`, `,`, `\,`).Replace(opts.Source)
	options := "nosuid,nodev,subtype=" + subtype + ",fsname=" + source + "," + opts.forKernel()
	if !opts.Writable {
		options = "ro," + options
	}
	if opts.NoExec {
		options += ",noexec"
	}
	theirs := os.NewFile(uintptr(pair[1]), "socket")
	if err := errors.Join(runHelper(theirs, "-o", options, "--", dir), theirs.Close()); err != nil {
		return 0, withAdvice(err)
	}
	return receiveDevice(pair[0])
}

// withAdvice has only the message to go by, since fusermount3 is another program.
func withAdvice(err error) error {
	switch message := err.Error(); {
	case strings.Contains(message, "user_allow_other"):
		return fmt.Errorf("%w: have root add that line, or mount as root", err)
	case strings.Contains(message, "no write access"):
		return fmt.Errorf("%w: mount on a directory of your own", err)
	case strings.Contains(message, "not permitted") || strings.Contains(message, "Permission denied"):
		return fmt.Errorf("%w: a container needs --cap-add SYS_ADMIN, and a security profile that allows mounts", err)
	}
	return err
}

func receiveDevice(socket int) (int, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return 0, os.NewSyscallError("recvmsg", err)
	}
	if messages, err := unix.ParseSocketControlMessage(control[:n]); err == nil && len(messages) == 1 {
		if fds, err := unix.ParseUnixRights(&messages[0]); err == nil && len(fds) == 1 {
			return fds[0], nil
		}
	}
	return 0, errors.New("fusermount sent no descriptor")
}
