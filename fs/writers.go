package fs

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// process is a process's ID. Callers in another PID namespace cannot be told apart, and
// are all 0, as their threads are.
type process int

// processOf returns the process of a thread that is waiting for this daemon.
func processOf(thread uint32) process {
	if process(thread).has(thread) {
		return process(thread)
	}
	id, _ := strconv.Atoi(statusOf(thread)["Tgid"])
	return process(id)
}

// has reports whether a thread belongs to the process. It does not use /proc, since the
// thread may be in the middle of an exec (see isKilled).
func (p process) has(thread uint32) bool {
	if p == 0 || thread == 0 {
		return p == 0
	}
	err := unix.Tgkill(int(p), int(thread), 0) // signal 0 sends nothing
	return err == nil || errors.Is(err, unix.EPERM)
}

// writers has the processes that have written to a file since they last published it.
type writers struct {
	mu        sync.Mutex
	processes map[process]bool
}

// find returns the writer that a thread belongs to.
func (w *writers) find(thread uint32) (process, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for p := range w.processes {
		if p.has(thread) {
			return p, true
		}
	}
	return 0, false
}

func (w *writers) addThread(thread uint32) {
	if _, known := w.find(thread); !known {
		w.add(processOf(thread))
	}
}

func (w *writers) add(p process) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.processes == nil {
		w.processes = make(map[process]bool)
	}
	w.processes[p] = true
}

func (w *writers) remove(p process) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.processes, p)
}

// execWait is how long a look at a closing thread may take. Some kernels make it wait for
// the end of an exec, which is itself waiting for the close.
const execWait = time.Second

// isKilled reports whether a thread is closing its files because a signal has ended its process.
func isKilled(thread uint32) bool {
	answer := make(chan []byte, 1)
	go func() {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/stat", thread))
		answer <- stat
	}()
	select {
	case stat := <-answer:
		return showsKill(string(stat))
	case <-time.After(execWait):
		return false
	}
}

// showsKill reads the text of /proc/PID/stat. proc_pid_stat(5) numbers its fields from 1,
// and the second, a name in brackets, may hold anything.
func showsKill(stat string) bool {
	const flagsField, exitField, exiting, signalBits = 9, 52, 0x4, 0x7f
	fields := append([]string{"", "pid", "name"}, strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])...)
	if len(fields) <= exitField {
		return false
	}
	flags, _ := strconv.ParseUint(fields[flagsField], 10, 64)
	exit, _ := strconv.Atoi(fields[exitField])
	return flags&exiting != 0 && exit&signalBits != 0
}
