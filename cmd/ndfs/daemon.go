package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"ndfs/internal/catalog"
	"ndfs/internal/location"
	"ndfs/internal/mount"
	"ndfs/internal/telemetry"
	"ndfs/internal/tree"
	"ndfs/remote"
)

// daemonFlags are those of mount and serve.
type daemonFlags struct {
	*sourceFlags
	control     *controlFlags
	log         telemetry.LogOptions
	metricsAddr string
	allowOther  bool
}

func addDaemonFlags(flags *pflag.FlagSet) *daemonFlags {
	f := &daemonFlags{sourceFlags: addSourceFlags(flags), control: addControlFlags(flags)}
	flags.BoolVar(&f.allowOther, "allow-other", false, "let every user read all that this user can read of the source")
	flags.StringVar(&f.metricsAddr, "metrics-addr", "", "serve Prometheus metrics at `HOST:PORT`/metrics")
	flags.StringVar(&f.log.File, "log-file", "", "append the log to `FILE` (default: standard error, or syslog in the background)")
	flags.TextVar(&f.log.Level, "log-level", slog.LevelInfo, "log from `LEVEL` up: debug, info, warn or error")
	return f
}

// daemon is one source being served, through a mount, a socket or both.
type daemon struct {
	flags    *daemonFlags
	resolver *resolver
	catalog  *catalog.Catalog
	tree     *tree.Tree
	log      *slog.Logger
	problems *telemetry.Problems
	metrics  *telemetry.Metrics
	control  *controlServer
	// facts is the part of the status that never changes.
	facts   status
	closers []io.Closer
}

// startDaemon checks that the source can be read, and opens the socket and the
// metrics. mountPoint is empty if there is to be none.
func startDaemon(ctx context.Context, flags *daemonFlags, source location.Location, mountPoint string) (*daemon, error) {
	// A log that nobody reads any more is no reason to die.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	flags.store.Avoid = mountPoint
	r, err := flags.newResolver()
	if err != nil {
		return nil, err
	}
	d := &daemon{flags: flags, resolver: r, metrics: telemetry.NewMetrics()}
	d.facts = status{
		Version: versionString(), Source: source.String(), MountPoint: mountPoint,
		Format: flags.detect.Format, Containers: flags.tree.Containers, PID: os.Getpid(), Started: time.Now(),
	}
	if err := d.start(ctx, source); err != nil {
		d.close()
		return nil, err
	}
	d.control.serve()
	return d, nil
}

func (d *daemon) start(ctx context.Context, source location.Location) (err error) {
	if d.log, d.problems, err = telemetry.NewLog(d.flags.log); err != nil {
		return err
	}
	if err := d.openSource(ctx, source); err != nil {
		return err
	}
	if d.control, err = startControl(d); err != nil {
		return err
	}
	d.closers = append(d.closers, d.control)
	if d.flags.metricsAddr == "" {
		return nil
	}
	d.publishMetrics()
	server, address, err := d.metrics.Listen(d.flags.metricsAddr)
	if err == nil {
		d.closers, d.facts.MetricsAddr = append(d.closers, server), address
	}
	return err
}

func (d *daemon) openSource(ctx context.Context, source location.Location) (err error) {
	if !source.Local() {
		if err := d.resolver.cache.Prepare(); err != nil {
			return err
		}
	}
	if d.catalog, err = d.resolver.catalogOf(ctx, source, d.flags.detect); err != nil {
		return err
	}
	if source.Local() {
		// Only a path without links can be told from the mount point's.
		dir, err := mount.Resolve(path.Dir(source.Path))
		if err != nil {
			return err
		}
		source.Path = path.Join(dir, path.Base(source.Path))
	}
	root, err := statSource(ctx, d.catalog, source.Path)
	if err != nil {
		return err
	}
	opts := d.flags.tree
	opts.Status = d.statusJSON
	d.tree = tree.New(d.catalog, root, opts)
	if root.Kind == remote.File {
		d.facts.File = path.Base(root.Path)
		return d.tree.Root(ctx).(*tree.Container).Check(ctx)
	}
	if source.Local() {
		if err := unix.Access(root.Path, unix.X_OK); err != nil {
			return fmt.Errorf("cannot enter %s: %w", source, err)
		}
	} else if source.Scheme == "hdfs" {
		// Unlike a prefix on S3, a folder can be described to someone who may not enter it.
		if _, err := d.catalog.Stat(ctx, path.Join(root.Path, statusPath)); errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("cannot enter %s: %w", source, errors.Unwrap(err))
		}
	}
	return nil
}

func (d *daemon) publishMetrics() {
	m, store, blocks := d.metrics, d.catalog.StoreStats, d.resolver.cache.Stats
	m.Counter("fetched_bytes_total", "Bytes fetched from the store.", func() int64 { return store().FetchedBytes })
	m.Counter("store_requests_total", "Requests made of the store.", func() int64 { return store().Requests })
	m.Counter("store_retries_total", "Requests that followed a failed one.", func() int64 { return store().Retries })
	m.Counter("store_failures_total", "Requests that the store did not answer.", func() int64 { return store().Failures })
	m.Gauge("store_up", "0 during an outage of the store, and else 1.", func() int64 {
		if store().UnavailableSince.IsZero() {
			return 1
		}
		return 0
	})
	m.Gauge("cache_bytes", "Disk space in the cache directory, for all who use it.", func() int64 { return blocks().Bytes })
	m.Gauge("cache_limit_bytes", "The bound on that space.", func() int64 { return blocks().Limit })
	m.Counter("cache_hits_total", "Reads that found their bytes in the cache.", func() int64 { return blocks().Hits })
	m.Counter("cache_misses_total", "Reads that waited for a fetch.", func() int64 { return blocks().Misses })
	m.Counter("cache_bypasses_total", "Reads for which the cache had no room.", func() int64 { return blocks().Bypassed })
}

// leaveDirectory keeps no file system busy, unless a variable names credentials
// by a relative path, which must still work when they are renewed.
func leaveDirectory() {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		isOurs := strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "HADOOP_") || strings.HasPrefix(name, "KRB5")
		if file := strings.TrimPrefix(value, "FILE:"); isOurs && !path.IsAbs(file) && unix.Access(file, unix.F_OK) == nil {
			return
		}
	}
	_ = os.Chdir("/")
}

func (d *daemon) close() {
	for _, closer := range slices.Backward(d.closers) {
		if err := closer.Close(); err != nil {
			d.log.Warn("stopping failed", "error", err)
		}
	}
	d.resolver.close()
}
