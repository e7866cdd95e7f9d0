package install

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"ndfs/internal/testkit"
)

// installedUnit returns the path of the unit, laid out beneath a new prefix.
func installedUnit(t *testing.T) string {
	prefix := t.TempDir()
	shell(t, testkit.Root(), `packaging/layout.sh "$1" "" "$2"`, testkit.Binary(), prefix)
	return filepath.Join(prefix, "lib/systemd/system/ndfs@.service")
}

func TestSystemdAcceptsTheUnit(t *testing.T) {
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip("needs systemd-analyze")
	}
	unit := installedUnit(t)
	// Asked about a misspelt setting, systemd-analyze only warns.
	cmd := testkit.Command(t, "systemd-analyze", "verify", "--man=no", strings.Replace(unit, "@", "@vision", 1))
	if result := testkit.Finish(t, cmd); result.Status != 0 || strings.Contains(result.Stderr, "ndfs") {
		t.Errorf("%+v", result)
	}
}

// commandOf returns a command of the unit, expanded as systemd would: ${NAME} is
// one argument, and $NAME is split into words.
func commandOf(t *testing.T, unit, setting string, variables map[string]string) *exec.Cmd {
	_, rest, _ := strings.Cut(unit, "\n"+setting+"=")
	line, _, _ := strings.Cut(strings.TrimPrefix(rest, "-"), "\n")
	var args []string
	for word := range strings.FieldsSeq(line) {
		if expanded := os.Expand(word, func(name string) string { return variables[name] }); strings.HasPrefix(word, "${") {
			args = append(args, expanded)
		} else {
			args = append(args, strings.Fields(expanded)...)
		}
	}
	return testkit.Command(t, args[0], args[1:]...)
}

func TestTheUnitsCommandsStartRestartReloadAndStop(t *testing.T) {
	unit, dir := string(testkit.ReadFile(t, installedUnit(t))), t.TempDir()
	source, point := filepath.Join(dir, "my models"), filepath.Join(dir, "new/mnt")
	testkit.WriteParams(t, filepath.Join(source, "a.weights"), testkit.Arrays(1, 4)...)
	variables := map[string]string{"SOURCE": source, "DIR": point, "OPTIONS": "--containers *.weights --cache-dir " + dir + "/cache"}
	t.Cleanup(func() { _ = exec.Command(testkit.Binary(), "unmount", "--force", point).Run() })

	notices, err := net.ListenPacket("unixgram", filepath.Join(dir, "notify"))
	testkit.Must(t, err)
	defer notices.Close()
	expect := func(want string) string {
		t.Helper()
		testkit.Must(t, notices.SetDeadline(time.Now().Add(time.Minute)))
		message := make([]byte, 256)
		n, _, err := notices.ReadFrom(message)
		testkit.Must(t, err)
		testkit.Contains(t, string(message[:n]), want)
		return strings.TrimPrefix(string(message[:n]), want)
	}
	environment := []string{"NOTIFY_SOCKET=" + notices.LocalAddr().String(), "XDG_RUNTIME_DIR=" + os.Getenv("XDG_RUNTIME_DIR")}
	start := func() *exec.Cmd {
		testkit.Finish(t, commandOf(t, unit, "ExecStartPre", variables))
		daemon := commandOf(t, unit, "ExecStart", variables)
		daemon.Env = environment
		testkit.Must(t, daemon.Start())
		expect("READY=1")
		// Ready means that the units ordered after this one can read at once.
		testkit.ReadFile(t, filepath.Join(point, "a.weights/t0.npy"))
		return daemon
	}

	killed := start()
	testkit.Must(t, killed.Process.Kill())
	_ = killed.Wait()

	daemon := start()
	busy, err := os.Open(filepath.Join(point, "a.weights/t0.npy"))
	testkit.Must(t, err)
	defer busy.Close()
	reload := func() *exec.Cmd {
		cmd := commandOf(t, unit, "ExecReload", variables)
		cmd.Env = append(slices.Clone(environment), fmt.Sprint("MAINPID=", daemon.Process.Pid))
		return cmd
	}
	// A reload that fails sends nothing, so the next message is that of the one that works.
	variables["DIR"] = t.TempDir()
	testkit.Fails(t, reload(), 1, "restart the unit")
	variables["DIR"], variables["SOURCE"] = point, source+" are absent"
	testkit.Fails(t, reload(), 1, "no such file")
	variables["SOURCE"] = source
	testkit.Contains(t, unit, "\nNotifyAccess=all\n") // or systemd would not listen to the new daemon
	testkit.Output(t, reload())
	main, err := strconv.Atoi(expect("MAINPID="))
	testkit.Must(t, err)
	expect("READY=1")
	testkit.Contains(t, string(testkit.ReadFile(t, filepath.Join(point, ".ndfs/status.json"))), fmt.Sprintf(`"pid": %d,`, main))
	_, err = io.ReadAll(busy)
	testkit.Must(t, errors.Join(err, busy.Close(), daemon.Wait()))

	testkit.Must(t, syscall.Kill(main, syscall.SIGTERM))
	expect("STOPPING=1")
	testkit.Eventually(t, "the mount to go", func() bool { return !testkit.IsMounted(point) })
}
