package soak

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ndfs/internal/config"
	"ndfs/internal/testkit"
)

const (
	// savesDir lies among the sources, whose readers pass over hidden names.
	savesDir = ".saves"
	// spoolMiB has room for the large saves that are open, and maxKept kept for each writer.
	spoolMiB, maxKept = 160, 2
	// longestUpload bounds how long progress excuses a call.
	longestUpload = 4 * storeTimeout
)

// saves is a site's writable mount, which has a daemon of its own.
type saves struct {
	mounted atomic.Pointer[testkit.Mounted]
	spool   *disk
	writers []*writer
	// roomy is held while the spool's disk is full, and by whoever cannot bear that. alone is
	// held while an old daemon lives on. They are taken in this order, after site.reachable.
	roomy, alone sync.Mutex
	// large is set while a writer has a large save to make. Two at once would take most of a small host.
	large atomic.Bool
}

func (s *site) mountWritable(spool *disk) *site {
	s.saves = &saves{spool: spool}
	for _, kind := range writerKinds {
		s.saves.writers = append(s.saves.writers, s.newWriter(kind))
	}
	flags := append(cacheFlags(soundDisk(s.t)), "--writable", "--spool-dir", spool.dir)
	s.saves.mounted.Store(s.started(testkit.MountEnv(s.t, s.env, s.url+"/"+savesDir, flags...)))
	return s
}

func (s *site) writable() *testkit.Mounted { return s.saves.mounted.Load() }

// calmly runs work while the store and the spool work, and one daemon has them.
func (s *site) calmly(work func() error) error {
	for _, lock := range []*sync.Mutex{&s.reachable, &s.saves.roomy, &s.saves.alone} {
		lock.Lock()
		defer lock.Unlock()
	}
	s.spareUploads(1)
	defer s.spareUploads(-1)
	return work()
}

func (s *site) keepFillingSpool(ctx context.Context) {
	for turn := 0; pause(ctx, 3*calm(turn)); turn++ {
		s.saves.roomy.Lock()
		s.judge.fullSpool(func() { s.saves.spool.fill(ctx, 4*time.Second) })
		s.saves.roomy.Unlock()
		s.judge.count(fullSpools)
	}
}

func (s *site) keepReplacingWritable(ctx context.Context) {
	for turn := 0; pause(ctx, calm(turn/2)); turn++ {
		s.replaceWritable()
	}
}

func (s *site) replaceWritable() {
	old := s.writable()
	s.reachable.Lock()
	s.saves.roomy.Lock()
	s.saves.alone.Lock()
	defer s.saves.alone.Unlock()
	func() {
		defer s.reachable.Unlock()
		defer s.saves.roomy.Unlock()
		s.judge.upgrade(func() { s.saves.mounted.Store(s.started(old.Replace())) })
	}()
	s.judge.count(replacedWritable)
	s.awaitEnd(old)
}

// writer is a place for one writing process after another.
type writer struct {
	*site
	kind   string
	ledger *ledger
	// generation is the latest that a process was given, through orders.
	generation int
	orders     io.Writer
	// large has the generations that were large.
	large []int
	// kept is the latest generation that was kept for the file's own name.
	kept   int
	pushed bool
	// publishing is set if the latest report is of a call that may publish the file.
	publishing atomic.Bool
}

// newWriter puts the first generation in the store.
func (s *site) newWriter(kind string) *writer {
	w := &writer{site: s, kind: kind, ledger: newLedger(kind), generation: 1}
	data, err := savedBytes(kind, 1, false)
	testkit.Must(s.t, err)
	s.put(w.inStore(targets[kind]), data)
	w.ledger.note(report{Generation: 1, Digest: digestOf(data), Saved: true})
	return w
}

func (w *writer) inStore(names ...string) string {
	return path.Join(append([]string{savesDir, w.kind}, names...)...)
}

func (w *writer) keepRunning(ctx context.Context) {
	w.keep(ctx, w.kind, 20*time.Second, func(life context.Context) error {
		if err := w.run(life, w); err != nil {
			return err
		}
		w.judge.count(killedWriters)
		return w.afterKill()
	})
}

func (w *writer) start(stderr io.Writer) (*exec.Cmd, io.Reader, error) {
	cmd := exec.Command(os.Args[0], w.writable().Dir)
	cmd.Env = append(os.Environ(), writerVariable+"="+w.kind)
	orders, err := cmd.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	w.orders = orders
	w.order()
	stdout, err := launch(cmd, stderr)
	return cmd, stdout, err
}

func (w *writer) isLarge() bool { return slices.Contains(w.large, w.generation) }

func (w *writer) order() {
	if w.isLarge() {
		w.spareUploads(-1)
		w.saves.large.Store(false)
	}
	if w.generation++; w.kind != appending && w.generation%5 == 4 && !w.saves.large.Swap(true) {
		w.large = append(w.large, w.generation)
		w.spareUploads(1)
	}
	_, _ = fmt.Fprintln(w.orders, w.generation, w.isLarge()) // how a process has ended is looked at later
}

// progressed allows for a large save, which may take longer than any wait on a busy host. No other
// writer has one meanwhile, and the small ones are under a MiB, so the progress is this save's.
func (w *writer) progressed(began instant) instant {
	if !w.isLarge() {
		return began
	}
	return w.uploadedSince(began)
}

// uploadedSince returns when the store last took a MiB of a large file, or else began.
func (s *site) uploadedSince(began instant) instant {
	latest := began
	for _, link := range s.data {
		latest = max(latest, now()-time.Since(link.LastUpload()))
	}
	return min(latest, began+longestUpload)
}

func (w *writer) hear(r report) {
	w.ledger.note(r)
	w.publishing.Store(r.Digest != "" && !r.Saved && r.Outcome == "")
}

// conclude judges a job and the store, and then orders the next.
func (w *writer) conclude(job report) error {
	w.judge.record("%s: generation %d: %s from %s: %s", w.kind, job.Generation, job.Outcome, job.Failed, job.Error)
	if err := errors.Join(w.judge.saved(job), w.checkStore()); err != nil {
		return fmt.Errorf("generation %d: %w", job.Generation, err)
	}
	if job.Outcome != right {
		w.judge.count(job.Outcome + " saves")
		if err := w.afterFailure(job); err != nil {
			return err
		}
	} else if w.judge.count(w.kind); w.isLarge() {
		w.judge.count(largeSaves)
	}
	w.order()
	return nil
}

// checkStore needs a store in which this writer's folder is at rest.
func (w *writer) checkStore() error {
	for _, name := range w.names(w.inStore()) {
		if !strings.HasSuffix(name, tempEnding) || name[0] == '.' {
			continue
		}
		data, err := w.get(w.inStore(name))
		if err != nil && !slices.Contains(w.names(w.inStore()), name) {
			continue // an unlink outlives a writer that is killed
		}
		if name != tempName(w.ledger.generationOf(data)) {
			return errors.Join(fmt.Errorf("a broken save: the store has %s, which no writer has finished", name), err)
		}
	}
	data, err := w.get(w.inStore(targets[w.kind]))
	if err != nil {
		return fmt.Errorf("a lost save: %w", err)
	}
	return w.ledger.check(data)
}

// afterFailure wants a finished file to be kept, if the store lacks it. It is sometimes
// pushed, and otherwise left for a later save to take its place.
func (w *writer) afterFailure(job report) error {
	kept, err := w.keptFiles()
	if err != nil {
		return err
	}
	if job.Outcome == failed && job.Digest != "" && !job.Saved && !w.judge.wasSpoolFull(job) {
		target, temp := targets[w.kind], tempName(job.Generation)
		switch {
		case kept[temp] != "" || slices.Contains(w.names(w.inStore()), temp) || w.ledger.has(job.Generation):
		case kept[target] != "" && w.ledger.endsWith(testkit.ReadFile(w.t, kept[target]), job.Generation):
			w.kept = job.Generation
		default:
			return fmt.Errorf("a lost save: the %s of generation %d failed, and only %q are kept", job.Failed, job.Generation, kept)
		}
	}
	if len(kept) >= maxKept || len(kept) > 0 && (!w.pushed || rand.N(2) == 0) {
		return w.calmly(w.push)
	}
	return nil
}

// afterKill waits for a publication that may outlive its writer.
func (w *writer) afterKill() error {
	if !w.publishing.Load() {
		return w.checkStore()
	}
	return w.calmly(func() error {
		// An open for writing waits for any change of that name.
		for began := now(); ; time.Sleep(100 * time.Millisecond) {
			_, err := w.command(w.isLarge(), "sh", "-c", `: >>"$0"`, w.writable().Path(w.kind, targets[w.kind]))
			if err == nil {
				break
			} else if errors.Is(err, errHang) || now()-began > storeTimeout {
				return err
			}
		}
		if kept, err := w.keptFiles(); err != nil || len(kept) < maxKept {
			return errors.Join(err, w.checkStore())
		}
		return w.push()
	})
}

// keptFiles returns the latest file that `ndfs status` gives for each name in this writer's folder.
func (w *writer) keptFiles() (map[string]string, error) {
	var status struct {
		Spool struct{ Kept []struct{ URL, File string } }
	}
	text, err := w.command(false, testkit.Binary(), "status", "--json", w.writable().Dir)
	if err == nil {
		err = json.Unmarshal(text, &status)
	}
	files := make(map[string]string)
	for _, kept := range status.Spool.Kept {
		if dir, name := path.Split(kept.URL); strings.HasSuffix(dir, w.inStore()+"/") {
			files[name] = kept.File
		}
	}
	return files, err
}

// push publishes all that is kept for this writer's folder. It needs calm.
func (w *writer) push() error {
	kept, err := w.keptFiles()
	if err != nil {
		return err
	}
	large := slices.ContainsFunc(slices.Collect(maps.Values(kept)), func(file string) bool {
		info, err := os.Stat(file)
		return err == nil && info.Size() > mib
	})
	push := func(flags ...string) error {
		flags = append(flags, "--spool-dir", w.saves.spool.dir, "--timeout", storeTimeout.String())
		_, err := w.command(large, testkit.Binary(), append([]string{"push", w.url + "/" + w.inStore()}, flags...)...)
		w.judge.record("%s: push %q of %q: %v", w.kind, flags, kept, err)
		return err
	}
	switch {
	case len(kept) == 0:
	case w.kind == inPlace && w.ledger.generationOf(testkit.ReadFile(w.t, kept[targets[inPlace]])) == 0:
		// In an outage the daemon cannot tell that half a file would replace a readable one.
		if err = push(); strings.Contains(fmt.Sprint(err), "no readable container") {
			err = push("--discard")
		}
	default:
		err, w.pushed = push(), true
		w.judge.count(pushes)
		if strings.Contains(fmt.Sprint(err), "has changed since") && w.isOvertaken(kept[targets[w.kind]]) {
			w.kept, err = 0, push("--discard")
		}
	}
	if err != nil {
		return err
	}
	if kept, err := w.keptFiles(); err != nil || len(kept) > 0 {
		return errors.Join(err, fmt.Errorf("%q are still kept after a push", kept))
	}
	w.ledger.pushed(w.kept)
	return w.checkStore()
}

// isOvertaken reports whether the latest kept file has been published, or lacks some of the
// store's lines, or is older than the store's.
func (w *writer) isOvertaken(keptFile string) bool {
	kept, err := os.ReadFile(keptFile)
	stored, _ := w.get(w.inStore(targets[w.kind])) // checkStore reports a failure
	if w.kind != appending {
		return w.ledger.generationOf(kept) < w.ledger.generationOf(stored)
	}
	return errors.Is(err, fs.ErrNotExist) || !bytes.HasPrefix(kept, stored)
}

// command holds a program to the bound on one call, and returns what it printed. large is
// true if it uploads a large file, or waits for one.
func (w *writer) command(large bool, program string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func(began instant) {
		defer cancel()
		for since := began; now() < since+w.judge.maxWait && pause(ctx, 100*time.Millisecond); {
			if large {
				since = w.uploadedSince(began)
			}
		}
	}(now())
	cmd := exec.CommandContext(ctx, program, args...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), w.env...), &stderr
	output, err := cmd.Output()
	if ctx.Err() != nil {
		err = errHang
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return output, nil
}

// checkSaved wants all that is kept published, and then nothing left over, once all is calm.
func (s *site) checkSaved() {
	for _, w := range s.saves.writers {
		if err := w.push(); err != nil {
			s.fail(fmt.Errorf("%s: %w", w.kind, err))
		}
	}
	// What an outage kept a daemon from removing goes at its next save, or else at the next mount.
	if s.upgraded {
		s.replaceWritable()
	}
	time.Sleep(config.DefaultMetadataTTL)
	w := s.saves.writers[slices.Index(writerKinds, byRename)]
	_, err := w.command(false, "sh", "-c", `cd "$0" && rm -f *`+tempEnding+` && echo >last && rm last`, s.writable().Path(w.kind))
	left := s.leftovers()
	for began := now(); len(left) > 0 && now()-began < storeTimeout; left = s.leftovers() {
		time.Sleep(100 * time.Millisecond)
	}
	if len(left) > 0 {
		err = errors.Join(err, fmt.Errorf("left over: %q", left))
	}
	if err != nil {
		s.fail(err)
	}
}

// leftovers returns all in the spool and in the writers' folders but the saved files.
func (s *site) leftovers() (left []string) {
	_ = filepath.WalkDir(s.saves.spool.dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil && !errors.Is(err, fs.ErrNotExist) || err == nil && !entry.IsDir() {
			left = append(left, name)
		}
		return nil
	})
	for _, w := range s.saves.writers {
		for _, name := range s.names(w.inStore()) {
			if name != targets[w.kind] {
				left = append(left, w.inStore(name))
			}
		}
		uploaded := []string{targets[w.kind]}
		for _, generation := range w.large {
			uploaded = append(uploaded, tempName(generation))
		}
		for _, name := range uploaded {
			if s.uploads != nil && slices.ContainsFunc(s.uploads(w.inStore(name)), s.judge.wasKnown) {
				left = append(left, "an upload of "+w.inStore(name))
			}
		}
	}
	return left
}
