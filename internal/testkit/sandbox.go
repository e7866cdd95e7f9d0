package testkit

import (
	"os"
	"path/filepath"
	"testing"
)

// NeedRoot skips the test for any other user.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
}

// sandboxPrelude gives the script a /dev/fuse of its own, and says how to act as
// an ordinary user and how to expect a failure.
const sandboxPrelude = `set -eu
mount -t tmpfs tmpfs devices
mknod -m 666 devices/fuse c 10 229
mount --bind devices/fuse /dev/fuse
as() { id=$1; shift; setpriv --reuid "$id" --regid "$id" --clear-groups env -i PATH="$PWD:/usr/bin:/bin" "$@"; }
user() { as 65534 "$@"; }
stranger() { as 1 "$@"; }
fails() { if "$@" 2>&1; then echo "succeeded: $*" >&2; exit 1; fi; }
`

// Sandbox runs a script as root in namespaces of its own, so that its mounts and
// processes end with it. It starts in dir, which comes from t.TempDir, beside
// ndfs and mnt. All that is there belongs to the ordinary user.
func Sandbox(t testing.TB, dir, script string, args ...string) string {
	t.Helper()
	NeedRoot(t)
	Must(t, os.Chmod(filepath.Dir(dir), 0o755))
	const prepare = `mkdir mnt devices && cp "$1" ndfs && chown -R 65534 . && chmod -R a+rX .`
	setUp := Command(t, "sh", "-c", prepare, "sh", Binary())
	namespaces := []string{"--mount", "--propagation", "private", "--pid", "--fork", "--mount-proc", "--kill-child"}
	run := Command(t, "unshare", append(append(namespaces, "bash", "-c", sandboxPrelude+script, "bash"), args...)...)
	setUp.Dir, run.Dir = dir, dir
	Output(t, setUp)
	return Output(t, run)
}
