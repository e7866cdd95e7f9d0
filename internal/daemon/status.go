package daemon

import (
	"encoding/json"
	"runtime"
	"time"

	"ndfs/internal/cache"
	"ndfs/internal/objects"
	"ndfs/internal/spool"
	"ndfs/internal/telemetry"
	"ndfs/internal/wire"
)

// Status is the content of .ndfs/status.json.
type Status struct {
	Version string `json:"version"`
	// Revision is browse.Revision. An old daemon has none.
	Revision int    `json:"revision"`
	Source   string `json:"source"`
	// File is the source's name if it is a single file, whose container is the root.
	File        string    `json:"file,omitempty"`
	Format      string    `json:"format,omitempty"`
	Containers  []string  `json:"containers,omitempty"`
	Files       bool      `json:"files,omitempty"`
	MountPoint  string    `json:"mount_point,omitempty"`
	Socket      string    `json:"socket,omitempty"`
	MetricsAddr string    `json:"metrics_addr,omitempty"`
	CrashLog    string    `json:"crash_log,omitempty"`
	PID         int       `json:"pid"`
	Started     time.Time `json:"started"`
	Goroutines  int       `json:"goroutines"`

	Served       telemetry.Totals    `json:"served"`
	Store        objects.Stats       `json:"store"`
	Cache        cache.Stats         `json:"cache"`
	Spool        *spool.Status       `json:"spool,omitempty"`
	Staged       []wire.Staged       `json:"staged"`
	RecentErrors []telemetry.Problem `json:"recent_errors"`
}

func (d *daemon) statusJSON() ([]byte, error) {
	s := d.fixed
	s.Goroutines, s.RecentErrors, s.Staged = runtime.NumGoroutine(), d.problems.Recent(), d.staged()
	s.Served, s.Store, s.Cache = d.metrics.Totals(), d.catalog.StoreStats(), d.resolver.Cache().Stats()
	if d.spool != nil {
		s.Spool = new(d.spool.Status())
	}
	text, err := json.MarshalIndent(s, "", "  ")
	return append(text, '\n'), err
}

// staged is never nil, so that the status has no null.
func (d *daemon) staged() []wire.Staged {
	if d.opts.Stager == nil {
		return []wire.Staged{}
	}
	return d.opts.Stager.Staged()
}
