package soak

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/internal/config"
)

// instant is a time on CLOCK_MONOTONIC, which all processes share.
type instant = time.Duration

func now() instant {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // fails only for an unknown clock
	return instant(t.Nano())
}

// The outcomes of a job.
const (
	right  = "right"
	stale  = "ESTALE"
	failed = "EIO"
	// Neither a fault in a mapping nor a command's exit status says which of the two it was.
	busError      = "SIGBUS"
	commandFailed = "exit 1"
	// These are a writer's. It abandons a save by itself.
	noSpace   = "ENOSPC"
	missing   = "ENOENT"
	crossed   = "EXDEV"
	abandoned = "abandoned"
)

var errHang = errors.New("a hang")

const (
	// wholeStore stands for a source in a call or an outage that is not about one file.
	wholeStore = -1
	// savedFile stands for one in a writer's call.
	savedFile = -2
)

// clock is how times are shown. The daemons' logs are in UTC too.
const clock = "15:04:05.000"

// recovery is how long after an outage a call may still meet it: a retry may be
// asleep, and its failure is then remembered for a moment.
const recovery = 2 * time.Second

// report is what a reader or a writer says before each call that may wait, and after each job.
type report struct {
	// Call names the call, which is about Source. It is empty while the reader rests.
	Call   string
	Source int
	// Began is when the job began, Called when its latest call did, and At the report's time.
	Began, Called, At instant
	// Outcome is set at the end of a job.
	Outcome string
	Error   string
	// Generation is the one that the job writes or has read, or 0 if it has not seen any.
	Generation int
	Checked    int
	// Digest is set once a writer may have published the file, and Saved once it is told that it has.
	Digest string
	Saved  bool
	// Failed names the call that gave a writer its Outcome.
	Failed string
}

// event is something that was done to a source, or to the whole store.
type event struct {
	source     int
	start, end instant
}

// judge holds the readers and writers of one site to docs/promises.md. It is told of all
// that may excuse an error: replaced sources, outages, full spools and upgrades. Nothing else does.
type judge struct {
	// maxWait bounds each call.
	maxWait time.Duration
	// maxAge is how long after a replacement an open may see the old generation.
	maxAge time.Duration
	// exact is set if open files outlive their replacement.
	exact bool

	mu sync.Mutex
	// writes has the writing of each generation of each source, from the first.
	writes                        map[int][]*event
	outages, fullSpools, upgrades []*event
	records                       []string
	counts                        map[string]int
	checked                       int64
	// longestCall describes the call that took longest.
	longest     time.Duration
	longestCall string
}

func newJudge(local bool) *judge {
	j := &judge{maxWait: 2 * storeTimeout, exact: local, writes: make(map[int][]*event), counts: make(map[string]int)}
	if !local {
		j.maxAge = config.DefaultMetadataTTL
	}
	return j
}

func (j *judge) locked(do func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	do()
}

// replacement runs write, which replaces a source with its next generation.
func (j *judge) replacement(source int, write func()) {
	e := &event{source, now(), math.MaxInt64}
	j.locked(func() { j.writes[source] = append(j.writes[source], e) })
	write()
	j.record("replaced %s in %v", sourceName(source), now()-e.start)
	j.locked(func() { e.end = now() })
}

func (j *judge) latest(source int) (generation int) {
	j.locked(func() { generation = len(j.writes[source]) })
	return generation
}

// during adds an event that lasts while do runs, and for a time after.
func (j *judge) during(events *[]*event, source int, after time.Duration, do func()) {
	e := &event{source, now(), math.MaxInt64}
	j.locked(func() { *events = append(*events, e) })
	do()
	j.locked(func() { e.end = now() + after })
}

// outage runs inject, which keeps a source out of reach until it returns.
func (j *judge) outage(source int, inject func()) { j.during(&j.outages, source, recovery, inject) }

// fullSpool runs fill, which leaves the spool no room until it returns.
func (j *judge) fullSpool(fill func()) {
	j.record("the spool fills")
	j.during(&j.fullSpools, savedFile, 0, fill)
	j.record("the spool has room")
}

// upgrade runs replace, which gives the writable mount another daemon.
func (j *judge) upgrade(replace func()) { j.during(&j.upgrades, savedFile, 0, replace) }

func (j *judge) count(what string) { j.locked(func() { j.counts[what]++ }) }

// record adds a line to the history, which is for whoever traces a failure.
func (j *judge) record(format string, args ...any) {
	line := time.Now().UTC().Format(clock) + " " + fmt.Sprintf(format, args...) + "\n"
	j.locked(func() { j.records = append(j.records, line) })
}

func (j *judge) history() (text string) {
	j.locked(func() { text = strings.Join(j.records, "") })
	return text
}

// totals returns what was counted, the bytes found right, and the longest call.
func (j *judge) totals() (counts map[string]int, checked int64, longestCall string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return maps.Clone(j.counts), j.checked, j.longestCall
}

// waited judges a call that has returned, or has taken this long so far.
func (j *judge) waited(call report, took time.Duration) error {
	if call.Call == "" {
		return nil
	}
	what := fmt.Sprintf("%s of %s, %v", call.Call, sourceName(call.Source), took.Round(time.Millisecond))
	j.locked(func() {
		if took > j.longest {
			j.longest, j.longestCall = took, what
		}
	})
	if took > j.maxWait {
		return fmt.Errorf("%w: %s; want at most %v", errHang, what, j.maxWait)
	}
	return nil
}

// finished judges the outcome of a job.
func (j *judge) finished(job report) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.checked += int64(job.Checked)
	oldest, newest := j.generations(job)
	if job.Generation != 0 {
		if job.Generation < oldest || job.Generation > newest {
			return fmt.Errorf("wrong bytes: %s was read at generation %d; want %d to %d", sourceName(job.Source), job.Generation, oldest, newest)
		}
		oldest = job.Generation
	}
	replaced := !j.exact && oldest < newest
	unreachable := met(j.outages, job)
	allowed := map[string]bool{
		right: true, stale: replaced, failed: unreachable,
		busError: replaced || unreachable, commandFailed: replaced || unreachable,
	}
	if !allowed[job.Outcome] {
		return fmt.Errorf("an unexplained %s from %s, after %v: %s", job.Outcome, sourceName(job.Source), job.At-job.Called, job.Error)
	}
	return nil
}

// met reports whether one of the events struck a job's file during its latest call.
func met(events []*event, job report) bool {
	return slices.ContainsFunc(events, func(e *event) bool {
		return (e.source == wholeStore || e.source == job.Source) && e.start <= job.At && job.Called <= e.end
	})
}

// saved judges the outcome of a writer's job.
func (j *judge) saved(job report) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.checked += int64(job.Checked)
	allowed := map[string]bool{
		right: true, abandoned: true, failed: met(j.outages, job), noSpace: met(j.fullSpools, job),
		// The kernel may find a rename's two paths in different mounts.
		crossed: (job.Failed == renameOpen || job.Failed == renameClosed) && met(j.upgrades, job),
		// The new daemon cannot rename a file that the old one has open.
		missing: job.Failed == renameOpen && met(j.upgrades, report{Source: job.Source, Called: job.Began, At: job.At}),
	}
	if !allowed[job.Outcome] {
		return fmt.Errorf("an unexplained %s from %s, after %v: %s", job.Outcome, job.Failed, job.At-job.Called, job.Error)
	}
	return nil
}

func (j *judge) wasSpoolFull(job report) (full bool) {
	j.locked(func() { full = met(j.fullSpools, job) })
	return full
}

// wasKnown reports whether a daemon can have learnt an upload's id. If the reply that gives
// it is lost in an outage, the upload stays empty, and nothing tells it from someone else's.
func (j *judge) wasKnown(u upload) (known bool) {
	j.locked(func() { known = !u.empty || !met(j.outages, report{Source: savedFile, Called: u.began, At: u.began}) })
	return known
}

// generations returns the range of those that a job may have opened.
func (j *judge) generations(job report) (oldest, newest int) {
	known := job.Began - j.maxAge
	// While any of its requests fail, the daemon may serve the last known versions.
	for _, e := range slices.Backward(j.outages) {
		if e.start <= job.At && known <= e.end {
			known = min(known, e.start-j.maxAge)
		}
	}
	for _, e := range j.writes[job.Source] {
		if e.end <= known {
			oldest++
		}
		if e.start <= job.At {
			newest++
		}
	}
	return max(oldest, 1), newest
}

// longEnough is the shortest soak whose second quarter finds the daemon's pools full.
const longEnough = 10 * time.Minute

// quarters returns the median of each quarter of at least four samples.
func quarters(samples []float64) (medians [4]float64) {
	for q := range medians {
		part := slices.Sorted(slices.Values(samples[q*len(samples)/4 : (q+1)*len(samples)/4]))
		medians[q] = part[len(part)/2]
	}
	return medians
}

// levelsOff holds the last quarter of a soak to 1.1 times its second.
func (g gauge) levelsOff(medians [4]float64, length time.Duration) error {
	limit := 1.1*medians[1] + g.slack
	if length < longEnough {
		limit += g.warmUp
	}
	if medians[3] > limit {
		return fmt.Errorf("a leak: the daemon's %s went from %.0f to %.0f; want at most %.0f", g.name, medians[1], medians[3], limit)
	}
	return nil
}
