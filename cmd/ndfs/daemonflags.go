package main

import (
	"errors"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"ndfs/accel"
	"ndfs/internal/daemon"
	"ndfs/internal/errkind"
	"ndfs/internal/staging"
)

// daemonFlags are those of mount and serve.
type daemonFlags struct {
	source       *sourceFlags
	daemon       daemon.Options
	deviceMemory byteSize
}

func addDaemonFlags(flags *pflag.FlagSet) *daemonFlags {
	f := &daemonFlags{source: addSourceFlags(flags), daemon: daemon.Options{Drain: 10 * time.Second}}
	flags.StringVar(&f.daemon.Socket, "socket", "", "answer jobs at the Unix socket `FILE` (default for a mount: one in the user's runtime folder)")
	flags.Var(&f.deviceMemory, "device-memory", "bound staged tensors to `SIZE` on each GPU (default: half its memory)")
	flags.BoolVar(&f.daemon.AllowOther, "allow-other", false, "let every user read all that this user can read of the source")
	flags.Var((*duration)(&f.daemon.Drain), "drain", "after a signal to end, serve what is open for up to `TIME`")
	flags.StringVar(&f.daemon.MetricsAddr, "metrics-addr", "", "serve Prometheus metrics at `HOST:PORT`/metrics")
	flags.StringVar(&f.daemon.Log.File, "log-file", "", "append the log to `FILE` (default: standard error, or syslog in the background)")
	flags.Var((*logLevel)(&f.daemon.Log.Level), "log-level", "log from `LEVEL` up: debug, info, warn or error")
	return f
}

// logLevel is a flag. Its zero value is info.
type logLevel slog.Level

func (l *logLevel) Set(text string) error {
	if (*slog.Level)(l).UnmarshalText([]byte(text)) != nil {
		return errors.New("expected debug, info, warn or error")
	}
	return nil
}

func (l *logLevel) String() string { return strings.ToLower(slog.Level(*l).String()) }
func (*logLevel) Type() string     { return "level" }

// options checks the flags, and returns what they say.
func (f *daemonFlags) options() (opts daemon.Options, err error) {
	if _, _, err := net.SplitHostPort(f.daemon.MetricsAddr); err != nil && f.daemon.MetricsAddr != "" {
		return opts, errkind.Invalidf("--metrics-addr was given %q: expected HOST:PORT, such as localhost:9100", f.daemon.MetricsAddr)
	}
	opts = f.daemon
	opts.Version = versionString()
	opts.Stager = staging.New(accel.Options{HelperArgs: []string{helperCommand}, Budget: int64(f.deviceMemory)})
	opts.Options, err = f.source.options()
	return opts, err
}
