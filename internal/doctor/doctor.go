// Package doctor checks a host and a source, and says how to mend what is wrong.
package doctor

import (
	"context"
	"fmt"
	"iter"

	"ndfs/internal/resolve"
	"ndfs/internal/stores"
)

// Verdict is the outcome of a check, as the report prints it.
type Verdict string

// The verdicts. A Note is about something that ndfs works without.
const (
	OK     Verdict = "ok"
	Note   Verdict = "note"
	Failed Verdict = "FAIL"
)

// Finding is a line of the report. Unless it is OK, its Detail says what to do.
type Finding struct {
	Verdict         Verdict
	Subject, Detail string
}

// found returns one finding, in the form that a check returns.
func found(v Verdict, subject, format string, args ...any) []Finding {
	return []Finding{{v, subject, fmt.Sprintf(format, args...)}}
}

// Examine yields each finding as soon as it has it, since a check may be slow.
// source may be nil.
func Examine(ctx context.Context, r *resolve.Resolver, source *stores.Location) iter.Seq[Finding] {
	checks := []func() []Finding{
		checkFUSE,
		checkHelper,
		func() []Finding { return checkCache(r.Cache()) },
		func() []Finding {
			if source == nil {
				return found(Note, "store", "not checked, nor are credentials: give a SOURCE")
			}
			return checkSource(ctx, r, *source)
		},
		func() []Finding { return checkCUDA(r.Options().Timeout) },
	}
	return func(yield func(Finding) bool) {
		for _, check := range checks {
			for _, finding := range check() {
				if !yield(finding) {
					return
				}
			}
		}
	}
}
