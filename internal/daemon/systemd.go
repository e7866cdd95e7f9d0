package daemon

import (
	"fmt"
	"os"
	"strconv"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

func notifySystemd(state string) {
	_, _ = systemd.SdNotify(false, state) // systemd has its own timeout for a message that is lost
}

// unitsMainProcess returns 0 unless systemd runs this command for a unit that is
// already started, as it does on a reload.
func unitsMainProcess() int {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return 0
	}
	pid, _ := strconv.Atoi(os.Getenv("MAINPID"))
	return pid
}

// becomeMainProcess has systemd watch this process, so that the unit does not end with
// the old daemon. It does nothing in another program's unit. old is 0 if it is unknown.
func becomeMainProcess(old int) (giveBack func()) {
	watch := func(pid int) {
		if pid != 0 {
			notifySystemd(fmt.Sprint("MAINPID=", pid))
		}
	}
	main := unitsMainProcess()
	if main != 0 && old != 0 && main != old {
		return func() {}
	}
	watch(os.Getpid())
	return func() { watch(max(main, old)) }
}
