package writable_test

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/proxy"
)

func TestPushPublishesOnlyWhatIsStillWanted(t *testing.T) {
	t.Parallel()
	s := onS3(t)
	m := s.mount("--metrics-addr", "127.0.0.1:0")
	dir := spoolOf(m).Dir
	s.refuse(true)
	for _, save := range []string{"twice=1", "twice=2", "overtaken=1", "saved=1", "dropped=1"} {
		name, text, _ := strings.Cut(save, "=")
		expectErrno(t, "a refused save", os.WriteFile(m.Path(name), []byte(text), 0o644), syscall.EACCES)
	}
	// A file that is written again is no longer finished.
	log := create(t, m.Path("log"), []byte("1"))
	expectErrno(t, "a refused fsync", log.Sync(), syscall.EACCES)
	_, err := log.WriteString("2")
	testkit.Must(t, err)
	testkit.Contains(t, s.ndfs("push", m.Path("twice")).Stderr, "AccessDenied")

	s.refuse(false)
	testkit.Must(t, os.WriteFile(m.Path("saved"), []byte("2"), 0o644))
	s.put("overtaken", []byte("2"))
	testkit.Contains(t, s.ndfs("push", "--discard", m.Path("dropped")).Stdout, "discarded "+s.url+"/dropped")
	if listed := s.ndfs("push", "--list", "--spool-dir", dir).Stdout; strings.Count(listed, "\n") != 2 {
		t.Errorf("want only twice and overtaken to be kept:\n%s", listed)
	}
	var status struct {
		Addr string `json:"metrics_addr"`
	}
	m.Status(&status)
	metrics, err := http.Get("http://" + status.Addr + "/metrics")
	testkit.Must(t, err)
	text, err := io.ReadAll(metrics.Body)
	testkit.Must(t, errors.Join(err, metrics.Body.Close(), log.Close()))
	testkit.Contains(t, string(text), "ndfs_kept_files 2\n")
	m.Unmount()

	result := s.ndfs("push", "--spool-dir", dir)
	testkit.Contains(t, result.Stderr, "overtaken has changed since", "--force")
	if s.expect("twice", []byte("2")); result.Status != 1 {
		t.Errorf("ndfs push: %+v", result)
	}
	s.expect("overtaken", []byte("2"))
	testkit.Contains(t, s.ndfs("push", "--force", "--spool-dir", dir, s.url).Stdout, "published")
	s.expect("overtaken", []byte("1"))
	testkit.Contains(t, s.ndfs("push", "--spool-dir", dir).Stdout, "no file is kept")
}

func TestPushGoesByVersionsAndNotByTimes(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		s.put("log", []byte("1"))
		m := s.mount()
		appendTo := func(name, text string) *os.File {
			file, err := os.OpenFile(m.Path(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
			testkit.Must(t, err)
			_, err = file.WriteString(text)
			testkit.Must(t, err)
			return file
		}
		first, second := appendTo("log", "2"), appendTo("arrived", "1")
		s.refuse(true)
		if a, b := first.Close(), second.Close(); !os.IsPermission(a) || !os.IsPermission(b) {
			t.Errorf("refused closes gave %v and %v", a, b)
		}
		s.refuse(false)
		testkit.Must(t, appendTo("log", "3").Close())
		testkit.Must(t, os.Chtimes(m.Path("log"), time.Time{}, time.Now().Add(-time.Hour)))
		testkit.Contains(t, s.ndfs("push", m.Path("log")).Stderr, "log has changed since")
		s.expect("log", []byte("13"))

		// This is what a save leaves whose last reply was lost.
		s.put("arrived", []byte("1"))
		testkit.Contains(t, s.ndfs("push", m.Path("arrived")).Stdout, "published")
	})
}

func TestPushSparesASaveThatIsMadeDuringItsUpload(t *testing.T) {
	t.Parallel()
	s := onS3(t)
	m := s.mount()
	s.refuse(true)
	expectErrno(t, "a refused save", os.WriteFile(m.Path("f"), []byte("kept"), 0o644), syscall.EACCES)
	s.refuse(false)
	var looks atomic.Int64
	s.links[0].Set(proxy.Faults{Only: func(r *http.Request) bool {
		// The first look is the check, and the second begins the upload.
		if r.Method == http.MethodGet && looks.Add(1) == 2 {
			s.put("f", []byte("later"))
		}
		return false
	}})
	testkit.Contains(t, s.ndfs("push", m.Dir).Stderr, "f has changed since")
	s.expect("f", []byte("later"))
}

func TestPushRestoresAFolderThatHasGone(t *testing.T) {
	t.Parallel()
	s := onDisk(t)
	m := s.mount()
	testkit.Must(t, os.MkdirAll(m.Path("a/b"), 0o755))
	file := create(t, m.Path("a/b/f"), []byte("bytes"))
	testkit.Must(t, os.RemoveAll(filepath.Join(s.url, "a")))
	expectErrno(t, "the close", file.Close(), syscall.ENOENT)
	testkit.Run(t, "push", m.Dir)
	s.expect("a/b/f", []byte("bytes"))
}

// The record is as version 1 writes it, and every later release must push it.
func TestPushReadsAKeptFileOfVersion1(t *testing.T) {
	t.Parallel()
	s, spoolDir := onS3(t), t.TempDir()
	kept := filepath.Join(spoolDir, "v1/kept/0123456789abcdef01234567-A")
	testkit.Must(t, os.MkdirAll(kept, 0o700))
	testkit.WriteFile(t, filepath.Join(kept, "data"), []byte("bytes"))
	testkit.WriteFile(t, filepath.Join(kept, "record.json"), []byte(strings.NewReplacer("BUCKET", strings.TrimSuffix(s.url, "/run"), "LINK", s.links[0].URL()).Replace(
		`{"url":"BUCKET/run/f","size":5,"time":"2026-12-29T10:00:00Z","error":"store unavailable","store":"BUCKET/","path":"L3J1bi9m",
		"s3":{"Endpoint":"LINK","Region":"","Profile":"","NoSignRequest":false,"PathStyle":true},"attrs":{"mode":420,"mod_time":"2026-12-29T09:59:00Z"}}`)))
	s.env = append(s.env, "AWS_ENDPOINT_URL=http://127.0.0.1:1") // the record has the right one
	testkit.Contains(t, s.ndfs("push", "--spool-dir", spoolDir).Stdout, "published")
	s.expect("f", []byte("bytes"))
}
