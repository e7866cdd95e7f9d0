package control

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"ndfs/internal/testkit"
)

func TestATakeOverThatFailsGivesThePathBack(t *testing.T) {
	dir := t.TempDir()
	old := listenAt(t, filepath.Join(dir, "socket"), false)
	for _, outcome := range []error{errors.New("refused"), nil} {
		next, err := ListenBeside(old.Path, false)
		testkit.Must(t, err)
		defer next.Close()
		if err := next.TakeOver(func() error { return outcome }); !errors.Is(err, outcome) {
			t.Errorf("got %v, want %v", err, outcome)
		}
		winner, loser := next, old
		if outcome != nil {
			winner, loser = old, next
		}
		loser.Close()
		if now, err := os.Lstat(old.Path); err != nil || !os.SameFile(now, winner.file) || len(testkit.Names(t, dir)) != 1 {
			t.Errorf("after %v, the folder has %q, or the path is the wrong socket's: %v", outcome, testkit.Names(t, dir), err)
		}
	}
}
