package writers_test

import (
	"os"
	"path/filepath"
	"testing"

	"ndfs/internal/testkit"
)

// shellSteps run in turn, with $SRC as a tree to copy and $TMP as a folder on another file system.
var shellSteps = []string{
	`cp -r "$SRC" copy && diff -r "$SRC" copy`,
	`cp -r "$SRC"/. copy`,
	`cp -p copy/model.params copy/again.params && cmp "$SRC"/model.params copy/again.params`,
	`rsync -a "$SRC"/ synced && diff -r "$SRC" synced`,
	`echo changed > synced/config.json && echo extra > synced/extra && rsync -a --delete "$SRC"/ synced`,
	`mv copy/again.params copy/moved.params`,
	`mv copy/runs/1/small.params copy/model.params`,
	`mv synced copy/runs/synced`,
	`cp -r "$SRC" "$TMP"/in && mv "$TMP"/in arrived`,
	`mv arrived/runs "$TMP"/out && diff -r "$SRC"/runs "$TMP"/out`,
	`echo one > notes && echo two >> notes && /bin/echo three >> notes`,
	`{ echo a; /bin/echo b; (echo c); cat "$SRC"/config.json; } > notes`,
	`sort -r notes | tee -a sorted >> notes2`,
	`rm -r copy/runs arrived`,
	`rm -r ./*`,
}

func useTheShell(t *testing.T, s site) {
	source := files{"config.json": []byte("{}\n"), "runs/1/a name with spaces & 100%": []byte("text\n")}.place(t)
	testkit.WriteParams(t, filepath.Join(source, "model.params"), testkit.Arrays(3, 256, 1024)...)
	testkit.WriteParams(t, filepath.Join(source, "runs/1/small.params"), testkit.Arrays(1, 4)...)
	run := func(dir, step string) {
		cmd := testkit.Command(t, "bash", "-c", `set -eo pipefail; cd "$0"; `+step, dir)
		cmd.Env = append(os.Environ(), "SRC="+source, "TMP="+t.TempDir())
		if result := testkit.Finish(t, cmd); result != (testkit.Result{}) {
			t.Fatalf("%s: %+v", step, result)
		}
	}
	mounted, plain := s.newFolder(t, "shell"), t.TempDir()
	for _, step := range shellSteps {
		run(mounted, step)
		run(plain, step)
		want := filesOf(t, plain)
		s.fetch(t, "shell").mustEqual(t, "after "+step+", the store", want)
		filesOf(t, mounted).mustEqual(t, "after "+step+", the mount", want)
	}

	// A file that nobody wrote to goes up after its last close, which no program waits for.
	run(mounted, `touch empty; echo full > emptied; : > emptied`)
	testkit.Eventually(t, "empty files in the store", func() bool {
		stored := s.fetch(t, "shell")
		return stored["empty"] != nil && stored["emptied"] != nil && len(stored["emptied"]) == 0
	})
	s.holds(t, "shell", files{"empty": nil, "emptied": nil})
}
