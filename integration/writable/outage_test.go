package writable_test

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/proxy"
)

func appendText(name, text string) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

func TestAnAppendKeepsWhatOthersHaveJustWritten(t *testing.T) {
	t.Parallel()
	s := onS3(t)
	s.put("log", []byte("1"))
	m := s.mount("--metadata-ttl", "1h", "--timeout", "2s")
	testkit.ReadFile(t, m.Path("log"))
	s.put("log", []byte("12"))
	testkit.Must(t, appendText(m.Path("log"), "3"))
	s.expect("log", []byte("123"))

	awaitIdle(t, m)
	if _, err := os.Stat(m.Path("new")); !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	s.put("new", []byte("1"))
	testkit.Must(t, appendText(m.Path("new"), "2"))
	s.expect("new", []byte("12"))

	// In an outage the last known version is no base, although it is cached.
	awaitIdle(t, m)
	testkit.ReadFile(t, m.Path("log"))
	s.links[0].Down()
	s.put("log", []byte("1234"))
	expectErrno(t, "an append in an outage", appendText(m.Path("log"), "5"), syscall.EIO)
	if kept := spoolOf(m).Kept; len(kept) > 0 {
		t.Errorf("%+v is kept, and lacks what was appended before", kept)
	}
}

func TestHalfASaveDoesNotTakeThePlaceOfAKeptOne(t *testing.T) {
	t.Parallel()
	s, whole := onS3(t), model(t, 20)
	s.put("model.params", model(t, 10))
	m := s.mount("--metadata-ttl", "1h", "--timeout", "2s")
	testkit.Names(t, m.Dir)
	s.links[0].Down()
	for _, data := range [][]byte{whole, whole[:len(whole)/2]} {
		expectErrno(t, "a save in an outage", os.WriteFile(m.Path("model.params"), data, 0o644), syscall.EIO)
		awaitIdle(t, m)
	}
	s.links[0].Up()
	testkit.Contains(t, s.ndfs("push", m.Dir).Stdout, "published")
	s.expect("model.params", whole)
}

// The old daemon gets the kernel's first try at the open, and the new one its last. Each
// file has its own folder, since the kernel locks that during the open's lookup.
func TestAnOpenForWritingOutlastsAReplacement(t *testing.T) {
	t.Parallel()
	s := onS3(t)
	s.put("a/log", []byte("1"))
	s.put("b/state", []byte("1"))
	old := s.mount("--metadata-ttl", "0", "--timeout", "1h")
	s.links[0].Set(proxy.Faults{StallReply: true, Only: func(r *http.Request) bool {
		return strings.HasSuffix(r.FormValue("prefix"), "/log") || strings.HasSuffix(r.FormValue("prefix"), "/state")
	}})
	writer := testkit.Command(t, "bash", "-ec", `printf 2 >>"$0/a/log" & printf 2 >"$0/b/state"; wait $!`, old.Dir)
	writer.Stderr = t.Output()
	testkit.Must(t, writer.Start())
	testkit.Eventually(t, "two stalls", func() bool { return s.links[0].Counts().Stalled >= 2 })
	m := old.Replace()
	s.links[0].Set(proxy.Faults{})
	testkit.Must(t, writer.Wait())
	s.expect("a/log", []byte("12"))
	s.expect("b/state", []byte("2"))
	if got := shell(t, m, "cat a/log b/state"); got != "122" {
		t.Errorf("the mount shows %q", got)
	}
	old.Wait()
}
