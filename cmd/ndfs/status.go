package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"ndfs/internal/daemon"
	"ndfs/internal/errkind"
	"ndfs/internal/resolve"
	"ndfs/internal/text"
	"ndfs/internal/wire"
)

func init() { register(newStatusCommand) }

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status DIR",
		Short: "Show a mount's cache, requests and recent errors",
		Long:  "Show the state of the mount that DIR lies in. The cause of any EIO is among its recent errors.",
		Example: `  ndfs status /mnt/m
  ndfs status /mnt/m --json
  ndfs status --socket /tmp/ndfs.sock`,
		Args: takes("[DIR]"),
	}
	asJSON := cmd.Flags().Bool("json", false, "print status.json")
	socket := cmd.Flags().String("socket", "", "in place of DIR, ask the daemon at the socket `FILE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var encoded []byte
		switch {
		case *socket == "" && len(args) == 0:
			return errkind.Invalidf("status takes either DIR or --socket FILE, but was given neither")
		case *socket != "" && len(args) > 0:
			return errkind.Invalidf("status takes either DIR or --socket FILE, but was given both")
		case *socket == "":
			encoded, err = resolve.MountStatus(args[0])
		default:
			encoded, err = wire.Client(*socket).Status(cmd.Context())
		}
		if err != nil {
			return err
		}
		if *asJSON {
			_, err := os.Stdout.Write(text.EscapeJSON(encoded))
			return err
		}
		var s daemon.Status
		if err := json.Unmarshal(encoded, &s); err != nil {
			return err
		}
		return printStatus(os.Stdout, s)
	}
	return cmd
}

func printStatus(out io.Writer, s daemon.Status) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(name, format string, args ...any) {
		fmt.Fprintf(table, "%s\t%s\n", name, text.Escape(fmt.Sprintf(format, args...)))
	}
	row("source", "%s", s.Source)
	if s.Store.Commit != "" {
		row("commit", "%s", s.Store.Commit)
	}
	row("daemon", "ndfs %s, pid %d, up %s", s.Version, s.PID, time.Since(s.Started).Round(time.Second))
	if s.Socket != "" {
		row("socket", "%s", s.Socket)
	}
	row("served", "%s, %s, %s", text.Size(s.Served.ServedBytes), text.Count(int(s.Served.Operations), "operation"), text.Count(int(s.Served.Errors), "error"))
	if s.Store.Requests > 0 {
		row("store", "%s fetched, %s, %d retried", text.Size(s.Store.FetchedBytes), text.Count(int(s.Store.Requests), "request"), s.Store.Retries)
	}
	if since := s.Store.UnavailableSince; !since.IsZero() {
		row("outage", "the store is unavailable since %s; serving the last known versions", since.Local().Format(time.DateTime))
	}
	if s.Cache.Bytes > 0 || s.Store.Requests > 0 {
		row("cache", "%s of %s in %s, hit rate %.1f%%", text.Size(s.Cache.Bytes), text.Size(s.Cache.Limit), s.Cache.Dir, 100*s.Cache.HitRate)
	}
	if s.Cache.UncachedBytes > 0 {
		row("not cached", "%s, because the disk was slower than the store or had no room", text.Size(s.Cache.UncachedBytes))
	}
	if s.Spool != nil {
		row("spool", "%s open for writing, in %s", text.Count(len(s.Spool.Open), "file"), s.Spool.Dir)
		for _, kept := range s.Spool.Kept {
			row("kept", "%s", keptString(kept))
		}
	}
	for _, staged := range s.Staged {
		row("staged", "%s, %s", stagedString(staged), stagedState(staged))
	}
	if len(s.RecentErrors) == 0 {
		row("errors", "none")
	}
	for _, p := range s.RecentErrors {
		what := fmt.Sprintf("%s %s: %s", p.What, p.Path, p.Error)
		if p.Error == "" && p.Path != "" {
			what = p.Path + ": " + p.What
		}
		row("error", "%s, %s: %s", p.Time.Local().Format(time.DateTime), text.Count(int(p.Count), "time"), what)
	}
	return table.Flush()
}
