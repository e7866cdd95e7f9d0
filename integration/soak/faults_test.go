package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/proxy"
)

// stuckFor outlasts the longest wait that is allowed. A call that merely waits for
// the end of an outage, or for a stopped process, is then seen as a hang.
const stuckFor = 2*storeTimeout + 2*time.Second

// What is counted, beside the outcomes of jobs.
const (
	replacedSources  = "replaced sources"
	replacedDaemons  = "replaced daemons"
	killedReaders    = "killed readers"
	killedSharers    = "killed sharers of the cache"
	killedWriters    = "killed writers"
	replacedWritable = "replaced writable daemons"
	largeSaves       = "large saves"
	pushes           = "pushes"
	fullSpools       = "full spools"
	outages          = "outages"
	fullDisks        = "full disks"
	failedDisks      = "failed disks"
)

func (s *site) keepReplacing(ctx context.Context) {
	for pause(ctx, rand.N(4*time.Second)) {
		s.replace(rand.N(sources))
		s.judge.count(replacedSources)
	}
}

// calm is a pause between faults. It is short at first, so that a short soak has them all.
func calm(turn int) time.Duration {
	return 4*time.Second + rand.N(time.Second+time.Duration(min(turn*turn, 16))*3*time.Second)
}

// keepBreaking takes turns with faults that nobody must notice, and outages.
func (s *site) keepBreaking(ctx context.Context) {
	const middle = 100 << 10
	flaky := proxy.Faults{Latency: 5 * time.Millisecond, RefuseEvery: 11, CutEvery: 7, LoseEvery: 13, Middle: middle, Only: isReadOrChange}
	stalling := proxy.Faults{StallBody: true, Middle: middle, Only: proxy.IsObjectRead}
	kinds := []func(context.Context){s.goSilent, s.goDown}
	if s.metadata == nil {
		kinds = append(kinds, s.loseOneFile)
	}
	first := rand.N(len(kinds))
	for turn := 0; ctx.Err() == nil; turn++ {
		s.inject(ctx, flaky, calm(turn))
		s.inject(ctx, stalling, storeTimeout*2/5)
		s.inject(ctx, flaky, calm(turn))
		s.reachable.Lock()
		if ctx.Err() == nil {
			kinds[(first+turn)%len(kinds)](ctx)
		}
		s.reachable.Unlock()
	}
}

// isReadOrChange spares the start of an upload, for the reason that wasKnown gives.
func isReadOrChange(r *http.Request) bool {
	return proxy.IsObjectRead(r) || r.Method != http.MethodGet && !r.URL.Query().Has("uploads")
}

func (s *site) set(faults proxy.Faults) {
	s.setting.Lock()
	defer s.setting.Unlock()
	s.faults = faults
	s.applyFaults()
}

// spareUploads counts the uploads for whose sake HDFS refuses no connection. It cannot resume
// a file, and the test cluster's small blocks make a large one meet a refusal at each attempt.
func (s *site) spareUploads(n int) {
	s.setting.Lock()
	defer s.setting.Unlock()
	if s.metadata == nil {
		return
	}
	if s.spared += n; s.faults.RefuseEvery > 0 {
		s.applyFaults()
	}
}

func (s *site) applyFaults() {
	faults := s.faults
	if s.spared > 0 {
		faults.RefuseEvery = 0
	}
	for _, link := range s.data {
		link.Set(faults)
	}
}

func (s *site) inject(ctx context.Context, faults proxy.Faults, length time.Duration) {
	s.judge.record("the proxies inject %+v", faults)
	s.set(faults)
	pause(ctx, length)
	s.set(proxy.Faults{})
}

// outage has one source replaced as it begins, while the daemon can see that but cannot
// fetch it. Otherwise the cache might serve every reader throughout.
func (s *site) outage(ctx context.Context, target int, inject func()) {
	source := target
	if target == wholeStore {
		source = rand.N(sources)
	}
	s.judge.outage(target, func() {
		s.judge.record("an outage of %s begins", sourceName(target))
		defer s.judge.record("the outage is over")
		s.set(proxy.Faults{StallReply: true, Only: func(r *http.Request) bool { return proxy.IsObjectRead(r) && isFor(r, source) }})
		s.replace(source)
		pause(ctx, s.judge.maxAge)
		inject()
		s.set(proxy.Faults{})
	})
	s.judge.count(outages)
}

func isFor(r *http.Request, source int) bool { return path.Base(r.URL.Path) == sourceName(source) }

func (s *site) goSilent(ctx context.Context) {
	s.outage(ctx, wholeStore, func() { s.inject(ctx, proxy.Faults{StallReply: true}, stuckFor) })
}

func (s *site) goDown(ctx context.Context) {
	s.outage(ctx, wholeStore, func() {
		for _, link := range slices.Concat(s.data, s.metadata) {
			link.Down()
			defer link.Up()
		}
		pause(ctx, stuckFor)
	})
}

// loseOneFile needs a store that speaks HTTP.
func (s *site) loseOneFile(ctx context.Context) {
	source := rand.N(sources)
	silent := proxy.Faults{StallReply: true, Only: func(r *http.Request) bool { return isFor(r, source) }}
	s.outage(ctx, source, func() { s.inject(ctx, silent, stuckFor) })
}

func (s *site) keepFillingDisk(ctx context.Context) {
	for turn := 0; pause(ctx, 2*calm(turn)); turn++ {
		s.judge.record("the cache's disk fills")
		s.cache().fill(ctx, 5*time.Second)
		s.judge.count(fullDisks)
	}
}

// keepReplacingDaemon upgrades the daemon, which then shares its cache with the old
// one. Every other time the cache's disk fails first, and the new daemon gets another.
func (s *site) keepReplacingDaemon(ctx context.Context) {
	for turn := 0; pause(ctx, calm(turn/2)); turn++ {
		cache := s.cache()
		if turn%2 == 1 {
			s.judge.record("the cache's disk fails")
			if cache.fail(ctx, 8*time.Second) {
				s.judge.count(failedDisks)
			}
			cache = smallDisk(s.t)
		}
		old, oldCache := s.daemon(), s.cache()
		s.reachable.Lock() // no daemon starts without its store
		func() {
			defer s.reachable.Unlock()
			began := time.Now()
			s.use(old.Replace("--cache-dir", cache.dir), cache)
			s.handovers = append(s.handovers, time.Since(began).Round(time.Millisecond))
		}()
		s.judge.count(replacedDaemons)
		s.awaitEnd(old)
		if oldCache != cache {
			oldCache.remove()
		}
	}
}

// keepSharing has commands use the daemon's cache, and stops and kills them as they work.
func (s *site) keepSharing(ctx context.Context) {
	for pause(ctx, rand.N(4*time.Second)) {
		if err := s.share(ctx); err != nil {
			s.fail(fmt.Errorf("ndfs cat: %w", err))
			return
		}
	}
}

func (s *site) share(ctx context.Context) error {
	f := tensorFile{matrix: matrix{rand.N(len(containers)), matrices - 1}, columnStep: 1, itemSize: 4}
	f.path = s.url + "/" + containers[f.source] + "/" + f.name() + ".raw"
	cmd := exec.Command(testkit.Binary(), append([]string{"cat", f.path}, cacheFlags(s.cache())...)...)
	var stderr strings.Builder
	cmd.Env = append(os.Environ(), s.env...)
	job := report{Call: "cat", Source: f.source, Began: now(), Outcome: right}
	stdout, err := launch(cmd, &stderr)
	if err != nil {
		return err
	}
	// It cannot end by itself, since the rest does not fit in the pipe.
	data := make([]byte, 4+rand.N(f.size(0)/2))
	hang := time.AfterFunc(s.judge.maxWait, func() { _ = cmd.Process.Kill() })
	n, err := io.ReadFull(stdout, data)
	job.Called, job.At, job.Checked = job.Began, now(), n
	if hang.Stop(); err == nil {
		_ = cmd.Process.Signal(syscall.SIGSTOP)
		pause(ctx, []time.Duration{0, 0, time.Second, stuckFor}[rand.N(4)])
		_ = cmd.Process.Kill()
		s.judge.count(killedSharers)
	}
	if _ = cmd.Wait(); cmd.ProcessState.Exited() {
		job.Outcome, job.Error = fmt.Sprint("exit ", cmd.ProcessState.ExitCode()), stderr.String()
	}
	wrong := f.check(data[:n], 0, &job.Generation)
	return errors.Join(wrong, s.judge.waited(job, job.At-job.Called), s.judge.finished(job))
}
