package fs

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// signalSet has a bit for each signal, as /proc shows them.
type signalSet uint64

const (
	// The kernel turns any other signal that will end a process into SIGKILL.
	fatalSignals signalSet = 1<<(syscall.SIGKILL-1) | 1<<(syscall.SIGQUIT-1) | 1<<(syscall.SIGABRT-1)
	stopSignals            = fatalSignals | 1<<(syscall.SIGINT-1) | 1<<(syscall.SIGTERM-1)
)

// signalled reports whether one of the signals awaits a thread. One that cannot
// be seen, as in another PID namespace, must be taken to be dying.
func signalled(thread uint32, signals signalSet) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	if err != nil {
		return true
	}
	sets := make(map[string]signalSet)
	for line := range strings.Lines(string(status)) {
		name, digits, _ := strings.Cut(line, ":")
		bits, _ := strconv.ParseUint(strings.TrimSpace(digits), 16, 64) // 0 for lines of other kinds
		sets[name] = signalSet(bits)
	}
	return (sets["SigPnd"]|sets["ShdPnd"])&^sets["SigBlk"]&signals != 0
}
