package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"ndfs/internal/cache"
	"ndfs/internal/mount"
	"ndfs/internal/objects"
	"ndfs/internal/telemetry"
	"ndfs/internal/wire"
)

// status is the content of .ndfs/status.json.
type status struct {
	Version string `json:"version"`
	Source  string `json:"source"`
	// File is the source's name if it is a single file.
	File        string    `json:"file,omitempty"`
	Format      string    `json:"format,omitempty"`
	Containers  []string  `json:"containers,omitempty"`
	MountPoint  string    `json:"mount_point,omitempty"`
	Socket      string    `json:"socket,omitempty"`
	MetricsAddr string    `json:"metrics_addr,omitempty"`
	PID         int       `json:"pid"`
	Started     time.Time `json:"started"`
	Goroutines  int       `json:"goroutines"`

	Served       telemetry.Totals    `json:"served"`
	Store        objects.Stats       `json:"store"`
	Cache        cache.Stats         `json:"cache"`
	Staged       []wire.Staged       `json:"staged"`
	RecentErrors []telemetry.Problem `json:"recent_errors"`
}

func (d *daemon) status() status {
	s := d.facts
	s.Goroutines, s.RecentErrors = runtime.NumGoroutine(), d.problems.Recent()
	s.Served, s.Store, s.Cache = d.metrics.Totals(), d.catalog.StoreStats(), d.resolver.cache.Stats()
	d.control.describe(&s)
	return s
}

func (d *daemon) statusJSON() ([]byte, error) {
	text, err := json.MarshalIndent(d.status(), "", "  ")
	return append(text, '\n'), err
}

func init() { register(newStatusCommand) }

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status DIR",
		Short: "Show a mount's cache, requests and recent errors",
		Long:  "Show the state of the mount that DIR lies in. The cause of any EIO is among its recent errors.",
		Example: `  ndfs status /mnt/m
  ndfs status /mnt/m --json
  ndfs status --socket /tmp/ndfs.sock`,
		Args: cobra.MaximumNArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print status.json")
	socket := cmd.Flags().String("socket", "", "in place of DIR, ask the daemon at the socket `FILE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var text []byte
		switch {
		case (*socket == "") == (len(args) == 0):
			return wrongCallf("status takes either DIR or --socket")
		case *socket == "":
			text, err = readStatus(args[0])
		default:
			text, err = wire.Client(*socket).Status(cmd.Context())
		}
		if err != nil {
			return err
		}
		if *asJSON {
			_, err := os.Stdout.Write(text)
			return err
		}
		var s status
		if err := json.Unmarshal(text, &s); err != nil {
			return err
		}
		return s.print(os.Stdout)
	}
	return cmd
}

// statusPatience is how long a daemon may take to give a sign of life.
const statusPatience = 5 * time.Second

func readStatus(dir string) ([]byte, error) {
	entry, err := mount.Holding(dir)
	switch {
	case err != nil:
		return nil, err
	case !entry.IsOurs():
		return nil, fmt.Errorf("%s is not in a mount of ndfs", dir)
	}
	if err := entry.Ping(statusPatience); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(entry.Dir, statusPath))
}

func (s *status) print(out io.Writer) error {
	table := newTable(out)
	row := func(name, format string, args ...any) { fmt.Fprintf(table, name+"\t"+format+"\n", args...) }
	row("source", "%s", s.Source)
	row("daemon", "ndfs %s, pid %d, up %s", s.Version, s.PID, time.Since(s.Started).Round(time.Second))
	if s.Socket != "" {
		row("socket", "%s", s.Socket)
	}
	row("served", "%s, %s, %s", sizeString(s.Served.ServedBytes), count(int(s.Served.Operations), "operation"), count(int(s.Served.Errors), "error"))
	if s.Store.Requests > 0 {
		row("store", "%s fetched, %s, %d retried", sizeString(s.Store.FetchedBytes), count(int(s.Store.Requests), "request"), s.Store.Retries)
	}
	if since := s.Store.UnavailableSince; !since.IsZero() {
		row("outage", "the store is unavailable since %s; serving the last known versions", since.Local().Format(time.DateTime))
	}
	if s.Cache.Bytes > 0 || s.Store.Requests > 0 {
		row("cache", "%s of %s in %s, hit rate %.1f%%", sizeString(s.Cache.Bytes), sizeString(s.Cache.Limit), s.Cache.Dir, 100*s.Cache.HitRate)
	}
	for _, staged := range s.Staged {
		row("staged", "%s, %s", stagedString(staged), stagedState(staged))
	}
	if len(s.RecentErrors) == 0 {
		row("errors", "none")
	}
	for _, p := range s.RecentErrors {
		row("error", "%s, %s: %s %s: %s", p.Time.Local().Format(time.DateTime), count(int(p.Count), "time"), p.What, printable(p.Path), printable(p.Error))
	}
	return table.Flush()
}
