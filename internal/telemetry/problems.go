package telemetry

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"ndfs/internal/errkind"
)

const (
	maxProblems = 50
	// One problem is logged this often at most, and all together at this rate.
	repeatInterval = 10 * time.Second
	linesPerSecond = 5
	burstLines     = 50
)

// Problem is a warning or an error, with its repeats.
type Problem struct {
	Time  time.Time `json:"time"`
	What  string    `json:"what"`
	Path  string    `json:"path,omitempty"`
	Error string    `json:"error,omitempty"`
	Count int64     `json:"count"`

	level    slog.Level
	logged   time.Time
	unlogged int64
}

// Problems remembers the latest problems, whatever the log's level is, and even if
// the log cannot be written.
type Problems struct {
	mu     sync.Mutex
	latest []Problem // oldest first
	lines  *rate.Limiter
}

func newProblems() *Problems { return &Problems{lines: rate.NewLimiter(linesPerSecond, burstLines)} }

// Recent returns the problems, oldest first.
func (p *Problems) Recent() []Problem {
	p.mu.Lock()
	defer p.mu.Unlock()
	return append([]Problem{}, p.latest...)
}

// note records a problem. It returns how many occurrences a line of the log should
// now report, or 0 if no line should be written.
func (p *Problems) note(now Problem) (occurrences int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.latest, func(old Problem) bool { return old.What == now.What && old.Path == now.Path }); i >= 0 {
		now.Count, now.logged, now.unlogged = p.latest[i].Count, p.latest[i].logged, p.latest[i].unlogged
		p.latest = slices.Delete(p.latest, i, i+1)
	} else if len(p.latest) == maxProblems {
		// Warnings go first, so that they cannot push out the cause of an error.
		i := max(slices.IndexFunc(p.latest, func(old Problem) bool { return old.level < slog.LevelError }), 0)
		p.latest = slices.Delete(p.latest, i, i+1)
	}
	now.Count++
	now.unlogged++
	if now.Time.Sub(now.logged) >= repeatInterval && p.lines.AllowN(now.Time, 1) {
		occurrences, now.logged, now.unlogged = now.unlogged, now.Time, 0
	}
	p.latest = append(p.latest, now)
	return occurrences
}

// limitingHandler records each problem, and keeps repeats from flooding the log.
type limitingHandler struct {
	slog.Handler
	problems *Problems
}

func (b *limitingHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn || b.Handler.Enabled(ctx, level)
}

func (b *limitingHandler) Handle(ctx context.Context, record slog.Record) error {
	if record.Level < slog.LevelWarn {
		return b.Handler.Handle(ctx, record)
	}
	problem := Problem{Time: record.Time, What: record.Message, level: record.Level}
	attrs := record.Attrs
	record = slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	for attr := range attrs {
		if err, ok := attr.Value.Any().(error); ok {
			attr.Value = slog.AnyValue(errkind.NameLimit(err))
		}
		record.AddAttrs(attr)
		switch attr.Key {
		case "path":
			problem.Path = attr.Value.String()
		case "error":
			problem.Error = attr.Value.String()
		}
	}
	occurrences := b.problems.note(problem)
	if occurrences == 0 || !b.Handler.Enabled(ctx, record.Level) {
		return nil
	}
	if occurrences > 1 {
		record.AddAttrs(slog.Int64("times", occurrences))
	}
	return b.Handler.Handle(ctx, record)
}

func (b *limitingHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &limitingHandler{b.Handler.WithAttrs(attrs), b.problems}
}

func (b *limitingHandler) WithGroup(name string) slog.Handler {
	return &limitingHandler{b.Handler.WithGroup(name), b.problems}
}
