package writable_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"ndfs/internal/testkit"
)

func TestAKilledOpenerDoesNotHarmASharedLog(t *testing.T) {
	t.Parallel()
	s := onDisk(t)
	m := s.mount()
	log, err := os.OpenFile(filepath.Join(m.Dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	testkit.Must(t, err)
	defer log.Close()
	_, err = log.WriteString("a\n")
	testkit.Must(t, err)
	shell(t, m, `bash -c 'exec 3>>log; kill -9 $$' || test -s log; bash -c 'exec >>log; printf b; kill -9 $$' || echo >>log`)
	_, err = log.WriteString("c\n")
	testkit.Must(t, err)
	testkit.Must(t, log.Close())
	s.expect("log", []byte("a\nb\nc\n"))
}

func TestAnEarlierWriterDoesNotPublishAKilledOnesHalf(t *testing.T) {
	t.Parallel()
	s := onDisk(t)
	s.put("state", []byte("old"))
	m := s.mount()
	file, err := os.Create(filepath.Join(m.Dir, "state"))
	testkit.Must(t, err)
	_, err = file.WriteString("head ")
	testkit.Must(t, err)
	child := testkit.Command(t, "bash", "-c", `printf half; kill -9 $$`)
	child.Stdout = file
	if child.Run() == nil {
		t.Fatal("the child was not killed")
	}
	expectErrno(t, "the close", file.Close(), syscall.EIO)
	awaitIdle(t, m)
	s.expect("state", []byte("old"))
}

func TestAnAppendDoesNotDropAKeptFile(t *testing.T) {
	t.Parallel()
	s := onDisk(t)
	s.put("log", []byte("a\n"))
	m := s.mount()
	s.refuse(true)
	shell(t, m, `env echo b >>log || true`)
	s.refuse(false)
	awaitIdle(t, m)
	shell(t, m, `env echo c >>log`)
	if got := string(s.get("log")); !strings.Contains(got, "b\n") && len(spoolOf(m).Kept) == 0 {
		t.Fatalf("the store has %q, and the line that was kept is gone", got)
	}
}

func TestALockHoldsAmongWriters(t *testing.T) {
	t.Parallel()
	s := onDisk(t)
	s.put("lock", []byte("x"))
	name := s.mount().Path("lock")
	holder, err := os.OpenFile(name, os.O_WRONLY|os.O_TRUNC, 0)
	testkit.Must(t, err)
	defer holder.Close()
	testkit.Must(t, syscall.Flock(int(holder.Fd()), syscall.LOCK_EX))
	writer, err := os.OpenFile(name, os.O_RDWR, 0)
	testkit.Must(t, err)
	defer writer.Close()
	if syscall.Flock(int(writer.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		t.Fatal("two descriptors hold one exclusive lock")
	}
}

func TestAFileKeepsItsNumberWhenOpenedForWriting(t *testing.T) {
	t.Parallel()
	s := onDisk(t)
	s.put("notes", []byte("x"))
	name := filepath.Join(s.mount().Dir, "notes")
	before, err := os.Stat(name)
	testkit.Must(t, err)
	file, err := os.OpenFile(name, os.O_WRONLY, 0)
	testkit.Must(t, err)
	defer file.Close()
	after, err := file.Stat()
	testkit.Must(t, err)
	if !os.SameFile(before, after) {
		t.Fatal("st_ino changed, so vim refuses to save in place")
	}
}

// rsync sets the time and then the mode, while the kernel has yet to report its last close.
func TestFchmodFollowsAChangeOfTime(t *testing.T) {
	t.Parallel()
	m := onDisk(t).mount()
	writer := create(t, m.Path("f"), []byte("x"))
	testkit.Must(t, writer.Sync())
	testkit.Must(t, os.Chtimes(m.Path("f"), time.Time{}, time.Unix(1e9, 0)))
	file, err := os.Open(m.Path("f"))
	testkit.Must(t, err)
	defer file.Close()
	testkit.Must(t, writer.Close())
	testkit.Eventually(t, "the last close", func() bool { return len(spoolOf(m).Open) == 0 })
	testkit.Must(t, file.Chmod(0o600))
}

func TestFchmodDoesNotReachAnotherFile(t *testing.T) {
	t.Parallel()
	s := onDisk(t)
	s.put("a", []byte("x"))
	m := s.mount()
	file, err := os.Open(filepath.Join(m.Dir, "a"))
	testkit.Must(t, err)
	defer file.Close()
	shell(t, m, `mv a b; umask 022; env echo new >a`)
	awaitIdle(t, m)
	_ = file.Chmod(0o600) // it may fail
	if got := strings.TrimSpace(shell(t, m, `stat -c %a a`)); got != "644" {
		t.Fatalf("the new file's mode is %s", got)
	}
}

// There all callers look alike.
func TestWritersMayBeInAnotherPIDNamespace(t *testing.T) {
	t.Parallel()
	testkit.Contains(t, testkit.Sandbox(t, t.TempDir(), `
		mkdir src
		unshare --pid --fork ./ndfs mount -f --writable --cache-dir cache src mnt &
		until test -e mnt/.ndfs; do sleep 0.05; done
		for p in 1 2 3 4; do
			(for i in $(seq 20); do echo $i >> mnt/$p; exec 3< mnt/$p; done) & writers+=($!)
		done
		for writer in "${writers[@]}"; do wait $writer; done
		cat src/* | wc -l; umount mnt`), "80\n")
}
