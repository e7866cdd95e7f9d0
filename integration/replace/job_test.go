package replace

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/fakecuda"
)

// jobScript binds what the job needs into the sandbox's folder, since an ordinary user
// may be unable to reach this checkout.
const jobScript = `who=$1
mkdir conda client driver gpu run && chown 65534 gpu run
mount --bind "$2" conda && mount --bind "$3" client && mount --bind "$4" driver && cp "$5" job.py
act() { as "$who" XDG_RUNTIME_DIR="$PWD/run" TMPDIR="$PWD/run" PYTHONPATH="$PWD/client" PYTHONDONTWRITEBYTECODE=1 \
	LD_LIBRARY_PATH="$PWD/driver" FAKECUDA_STATE="$PWD/gpu" "$@"; }
options=(--socket "$PWD/run/socket" --log-file "$PWD/run/log")
act ndfs mount src mnt "${options[@]}"
act conda/bin/python job.py "$PWD/mnt" want ndfs mount --replace src mnt "${options[@]}"
act ndfs status --socket run/socket >/dev/null
act ndfs unmount mnt
fails grep -q "$PWD/\(mnt\|run\)" /proc/mounts
fails grep -q 'level=ERROR' run/log
`

func TestAJobOutlivesTenReplacements(t *testing.T) {
	for who, id := range map[string]string{"root": "0", "an ordinary user": "65534"} {
		t.Run(who, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			testkit.Must(t, os.Rename(source(t, 1), filepath.Join(dir, "src")))
			for _, array := range model(1) {
				testkit.WriteFile(t, filepath.Join(dir, "want", array.Name), array.Bytes())
			}
			job, err := filepath.Abs("testdata/job.py")
			testkit.Must(t, err)
			printed := testkit.Sandbox(t, dir, jobScript, id,
				testkit.Tool(t, "conda"), filepath.Join(testkit.Root(), "python"), filepath.Dir(fakecuda.Library(t)), job)
			var seen struct {
				Rounds, Failures map[string]int
				Serving, Left    int
			}
			testkit.Must(t, json.Unmarshal([]byte(printed), &seen))
			t.Logf("%+v", seen)
			if len(seen.Rounds) != 3 || seen.Serving != 11 || seen.Left != 1 {
				t.Errorf("want rounds of three kinds, 11 daemons while the files are open, and then 1: %+v", seen)
			}
			for failure, count := range seen.Failures {
				// A load looks at its path several times, and any of them may fall in the gap.
				inTheGap := strings.HasPrefix(failure, "open_new: FileNotFoundError") || strings.HasPrefix(failure, "load: Error(")
				if id == "0" || !inTheGap {
					t.Errorf("%d times: %s", count, failure)
				}
			}
		})
	}
}
