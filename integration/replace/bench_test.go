package replace

import (
	"testing"
	"time"

	"ndfs/internal/testkit"
)

// Each old daemon has a file open, and so stays, as it would under a job.
func BenchmarkReplace(b *testing.B) {
	from := source(b, 1)
	m := testkit.Mount(b, from)
	seconds := testkit.InTurns(15, func() time.Duration {
		old := statusOf(m).PID
		open(b, m.Path(tensor))
		return testkit.Timed(func() {
			testkit.Output(b, replaceInBackground(b, m, from))
			if testkit.ReadFile(b, m.Path(tensor)); statusOf(m).PID == old {
				b.Fatal("the old daemon answered")
			}
		})
	})
	testkit.AtMost("Seconds from --replace until the new daemon answers", seconds[0], 1)
}
