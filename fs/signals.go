package fs

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// signalSet is a bit mask of signals, in the format of /proc/PID/status.
type signalSet uint64

const (
	// fatalSignals usually end a process. Other fatal signals are not listed, because
	// the kernel turns them into SIGKILL.
	fatalSignals signalSet = 1<<(syscall.SIGKILL-1) | 1<<(syscall.SIGQUIT-1) | 1<<(syscall.SIGABRT-1)
	// stopSignals adds the signals that ask a process to exit, but that it may handle.
	stopSignals = fatalSignals | 1<<(syscall.SIGINT-1) | 1<<(syscall.SIGTERM-1)
)

// signalled reports whether one of the signals is pending for a thread and not
// blocked. The signals of a thread in another PID namespace cannot be seen, and it has
// the number 0 here. Its request runs until it ends or times out, even if it is killed.
func signalled(thread uint32, signals signalSet) bool {
	status := statusOf(thread)
	set := func(name string) signalSet {
		bits, _ := strconv.ParseUint(status[name], 16, 64)
		return signalSet(bits)
	}
	return (set("SigPnd")|set("ShdPnd"))&^set("SigBlk")&signals != 0
}

// statusOf returns the lines of a thread's status by name, or none if it cannot be seen.
func statusOf(thread uint32) map[string]string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	status := make(map[string]string)
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, ":")
		status[name] = strings.TrimSpace(value)
	}
	return status
}
