package soak

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/proxy"
)

// These tests show that the soak can fail. Each plants a fault that the judge is not told of.

func caught(t *testing.T, verdict error, phrase string) {
	t.Helper()
	testkit.Contains(t, fmt.Sprint(verdict), phrase)
}

// readUntilCaught runs a reader on a real mount, and gives up after a minute.
func readUntilCaught(s *site, kind string) error {
	life, end := context.WithTimeout(s.t.Context(), time.Minute)
	defer end()
	return s.run(life, reader{s, kind})
}

func TestAPlantedHangIsCaught(t *testing.T) {
	t.Parallel()
	s := localSite(t).mount(soundDisk(t))
	s.judge.maxWait = time.Second
	testkit.Must(t, syscall.Kill(s.daemon().Pid, syscall.SIGSTOP))
	defer syscall.Kill(s.daemon().Pid, syscall.SIGCONT) //nolint:errcheck // as the line above
	verdicts := make(chan error)
	for _, kind := range []string{"read", python} {
		go func() { verdicts <- readUntilCaught(s, kind) }()
	}
	caught(t, <-verdicts, "a hang")
	caught(t, <-verdicts, "a hang")
}

func TestTheEndOfALifeHidesNoHang(t *testing.T) {
	t.Parallel()
	s := &site{judge: newJudge(true)}
	s.judge.maxWait = time.Second
	life, end := context.WithCancel(t.Context())
	reports := make(chan report)
	go func() {
		reports <- report{Call: "read", At: now()}
		time.AfterFunc(s.judge.maxWait/2, end)
	}()
	caught(t, s.follow(life, reader{s, "read"}, reports), "a hang")
}

func TestOnlyItsOwnUploadExcusesALongSave(t *testing.T) {
	t.Parallel()
	store := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer store.Close()
	s := &site{judge: newJudge(false), data: []*proxy.Proxy{proxy.HTTP(t, store.Listener.Addr().String())}}
	large, small := &writer{site: s, large: []int{0}}, &writer{site: s}
	send := func(size int) {
		reply, err := store.Client().Post(s.data[0].URL(), "", bytes.NewReader(make([]byte, size)))
		testkit.Must(t, err)
		testkit.Must(t, reply.Body.Close())
	}
	began := now()
	if send(mib * 9 / 10); large.progressed(began) != began {
		t.Error("a small upload counts as a large save's progress")
	}
	if send(mib); large.progressed(began) == began || small.progressed(began) != began {
		t.Error("a large upload must count for a large save, and for no other")
	}
}

func TestPlantedBytesAreCaught(t *testing.T) {
	t.Parallel()
	s := localSite(t).mount(soundDisk(t))
	data := plainMatrix.bytes(1)
	data[len(data)/3] ^= 1
	s.put(plainFile, data)
	caught(t, readUntilCaught(s, "plain"), fmt.Sprintf("offset %d holds", len(data)/3&^3))

	// Each byte is right, but for a generation that has been replaced.
	s.replace(plainMatrix.source)
	s.put(plainFile, plainMatrix.bytes(1))
	caught(t, readUntilCaught(s, "plain"), "was read at generation 1; want 2 to 2")

	for source, name := range containers {
		data, err := sourceFile(t.Context(), source, 1)
		testkit.Must(t, err)
		s.put(name, data[:len(data)/2])
	}
	caught(t, readUntilCaught(s, "read"), "an unexplained EIO")
}

// The process that leaks is this one, so the test does not run beside others.
func TestAPlantedLeakIsCaught(t *testing.T) {
	self := &testkit.Mounted{Pid: os.Getpid()}
	for name, flag := range map[string]int{"anonymous": unix.MAP_PRIVATE, "shared": unix.MAP_SHARED} {
		t.Run(name, func(t *testing.T) {
			l, step := newLevels(memory), int(8+memory.read(t, self)/8)*mib
			for range 4 {
				leaked, err := unix.Mmap(-1, 0, step, unix.PROT_READ|unix.PROT_WRITE, flag|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
				testkit.Must(t, err)
				t.Cleanup(func() { testkit.Must(t, unix.Munmap(leaked)) })
				l.sample(t, self)
			}
			caught(t, l.verdict(t, name, longEnough), "a leak")
		})
	}
}

func TestMemoryMayGrowByATenth(t *testing.T) {
	for _, c := range []struct {
		medians [4]float64
		length  time.Duration
		leaks   bool
	}{
		{[4]float64{64, 75, 86, 90}, longEnough, true},
		{[4]float64{20, 100, 100, 111}, longEnough, true},
		{[4]float64{20, 100, 130, 109}, longEnough, false},
		{[4]float64{40, 90, 160, 230}, time.Minute, false},
		{[4]float64{100, 300, 500, 700}, time.Minute, true},
	} {
		if err := memory.levelsOff(c.medians, c.length); (err != nil) != c.leaks {
			t.Errorf("%v in %v: %v", c.medians, c.length, err)
		}
	}
}

func TestOnlyItsOwnCauseExcusesAnError(t *testing.T) {
	const s = time.Second
	j := newJudge(false)
	// Source 0 is replaced at 10 s, and at 61 s during an outage. Source 1 is out of reach at 30 s.
	j.writes[0], j.writes[1] = []*event{{}, {0, 10 * s, 11 * s}, {0, 61 * s, 62 * s}}, []*event{{}}
	j.outages = []*event{{1, 30 * s, 40 * s}, {wholeStore, 60 * s, 70 * s}}
	for _, c := range []struct {
		outcome            string
		source, generation int
		began, ended       instant
		allowed            bool
	}{
		{stale, 0, 1, 9 * s, 12 * s, true},
		{stale, 0, 0, 11 * s, 12 * s, true},
		{stale, 0, 2, 11 * s, 12 * s, false}, // it had the new one
		{stale, 0, 0, 5 * s, 9 * s, false},
		{stale, 0, 0, 13 * s, 14 * s, false},
		{stale, 1, 0, 9 * s, 12 * s, false},
		{stale, 1, 0, 31 * s, 36 * s, false},
		{failed, 1, 0, 29 * s, 35 * s, true},
		{failed, 0, 0, 29 * s, 35 * s, false},
		{failed, wholeStore, 0, 29 * s, 35 * s, false},
		{failed, 1, 0, 25 * s, 29 * s, false},
		{failed, 1, 0, 41 * s, 42 * s, false},
		{failed, 0, 1, 9 * s, 12 * s, false},
		{failed, 0, 0, 61 * s, 66 * s, true},
		{busError, 0, 1, 9 * s, 12 * s, true},
		{busError, 1, 1, 31 * s, 36 * s, true},
		{busError, 1, 1, 9 * s, 12 * s, false},
		{"exit 2", 0, 0, 61 * s, 66 * s, false},
		{right, 0, 1, 13 * s, 14 * s, false},
		{right, 0, 3, 13 * s, 14 * s, false},
		{right, 0, 2, 68 * s, 69 * s, true}, // the last known
		{right, 0, 2, 72 * s, 73 * s, false},
	} {
		job := report{Outcome: c.outcome, Source: c.source, Generation: c.generation, Began: c.began, Called: c.began, At: c.ended}
		if err := j.finished(job); (err == nil) != c.allowed {
			t.Errorf("%+v: %v", c, err)
		}
	}
	j.exact = true
	caught(t, j.finished(report{Outcome: stale, Generation: 1, Began: 9 * s, At: 12 * s}), "an unexplained ESTALE")
	if err := j.waited(report{Call: "read"}, 2*storeTimeout+1); !errors.Is(err, errHang) {
		t.Errorf("a call of over twice the timeout gives %v", err)
	}
}

// plantedWriter saves into a plain folder, which its judge takes for a writable mount.
func plantedWriter(t *testing.T, kind string, folder func(*site) string) error {
	s := localSite(t)
	s.judge = newJudge(true)
	s.saves = &saves{}
	w := s.newWriter(kind)
	w.generation = abandonedSave - 1
	dir := folder(s)
	testkit.Must(t, os.MkdirAll(filepath.Join(dir, kind), 0o755))
	s.saves.mounted.Store(&testkit.Mounted{Dir: dir})
	life, end := context.WithTimeout(t.Context(), time.Minute)
	defer end()
	return errors.Join(s.run(life, w), w.checkStore())
}

func TestPlantedSavesAreCaught(t *testing.T) {
	t.Parallel()
	// An ordinary file system leaves half a file when its writer gives up.
	verdict := plantedWriter(t, inPlace, func(s *site) string { return filepath.Join(s.url, savesDir) })
	caught(t, verdict, "the close of half a container succeeded")
	caught(t, verdict, "a broken save")
	// Each close succeeds, but the store never gets the file.
	caught(t, plantedWriter(t, appending, func(*site) string { return t.TempDir() }), "a lost save: the store has generation 1; want 3")
}

func TestPlantedLeftoversAreCaught(t *testing.T) {
	t.Parallel()
	s := s3Site(t).mount(soundDisk(t)).mountWritable(soundDisk(t))
	w := s.saves.writers[slices.Index(writerKinds, byRename)]
	if left := s.leftovers(); len(left) > 0 {
		t.Fatalf("%q are left before any save", left)
	}
	s.put(w.inStore(tempName(2)), []byte("half"))
	caught(t, w.checkStore(), "the store has 2.tmp")
	testkit.WriteFile(t, filepath.Join(s.saves.spool.dir, "stray"), nil)
	// A large file goes up while it is open. The daemon's death then leaves its upload.
	target := w.inStore(targets[byRename])
	file, err := os.Create(s.writable().Path(byRename, targets[byRename]))
	testkit.Must(t, err)
	defer file.Close()
	_, err = file.Write(make([]byte, 40*mib))
	testkit.Must(t, err)
	testkit.Eventually(t, "an upload", func() bool { return len(s.uploads(target)) > 0 })
	s.writable().Kill()
	testkit.Contains(t, fmt.Sprint(s.leftovers()), "stray", tempName(2), "an upload of "+target)
}

func TestAStoreMayHoldOnlyWhatWasFinished(t *testing.T) {
	// Generation 2 was saved, 3 was never closed, and the closes of 4 and 5 failed.
	for held, phrase := range map[string]string{
		"2": "", "4": "", "2 5": "", "1": "a lost save", "3": "a broken save", "5 4": "a lost save",
	} {
		l := newLedger(inPlace)
		for _, generation := range []int{1, 2, 4, 5} {
			l.note(report{Generation: generation, Digest: digestOf(fmt.Append(nil, generation)), Saved: generation <= 2})
		}
		checkEach(t, l, bytes.Fields([]byte(held)), phrase)
	}
	log := func(generations ...int) (lines []byte) {
		for _, generation := range generations {
			lines = append(lines, logLines(generation)...)
		}
		return lines
	}
	for _, c := range []struct {
		held   [][]byte
		phrase string
	}{
		{[][]byte{log(1, 2), log(1, 2, 5)}, ""},
		{[][]byte{log(1)}, "a lost save"},
		{[][]byte{log(1, 2, 4), log(1, 2, 5)}, "a lost save"},
		{[][]byte{log(1, 2, 3)}, "a broken save"},
		{[][]byte{log(1, 2, 4, 4)}, "a broken save"},
		{[][]byte{append(log(1, 2), logLines(4)[:20]...)}, "a broken save"},
	} {
		l := newLedger(appending)
		for _, generation := range []int{1, 2, 4, 5} {
			l.note(report{Generation: generation, Digest: digestOf(logLines(generation)), Saved: generation <= 2})
		}
		checkEach(t, l, c.held, c.phrase)
	}
}

// checkEach wants no verdict if the phrase is empty.
func checkEach(t *testing.T, l *ledger, held [][]byte, phrase string) {
	t.Helper()
	var verdict error
	for _, data := range held {
		verdict = errors.Join(verdict, l.check(data))
	}
	if (verdict == nil) != (phrase == "") || !strings.Contains(fmt.Sprint(verdict), phrase) {
		t.Errorf("%q gives %v; want %q", held, verdict, phrase)
	}
}

func TestOnlyItsOwnCauseExcusesAFailedSave(t *testing.T) {
	const s = time.Second
	j := newJudge(false)
	j.outages, j.fullSpools = []*event{{0, 10 * s, 20 * s}, {wholeStore, 30 * s, 40 * s}}, []*event{{savedFile, 50 * s, 60 * s}}
	j.upgrades = []*event{{savedFile, 70 * s, 71 * s}}
	for at, excused := range map[instant]string{5 * s: "", 15 * s: "", 35 * s: failed, 55 * s: noSpace, 61 * s: "", 70 * s: missing} {
		for _, outcome := range []string{failed, noSpace, missing, stale} {
			job := report{Outcome: outcome, Failed: renameOpen, Source: savedFile, Began: at, Called: at, At: at}
			if err := j.saved(job); (err == nil) != (outcome == excused) {
				t.Errorf("%s at %v: %v", outcome, at, err)
			}
		}
	}
	for call, excused := range map[string][]string{renameOpen: {missing, crossed}, renameClosed: {crossed}, "close": nil} {
		for _, outcome := range []string{missing, crossed} {
			job := report{Outcome: outcome, Failed: call, Source: savedFile, Began: 70 * s, Called: 70 * s, At: 70 * s}
			if err := j.saved(job); (err == nil) != slices.Contains(excused, outcome) {
				t.Errorf("%s from %s during an upgrade: %v", outcome, call, err)
			}
		}
	}
}
