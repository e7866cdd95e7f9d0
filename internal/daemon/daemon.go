// Package daemon serves one source through a mount, a socket or both.
//
// Mount changes nothing about its process, so a Go program can call it. RunMount and
// RunServe are for the ndfs command: they also take over the working directory and
// the signals, and tell systemd or a waiting parent when they are ready.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/internal/browse"
	"ndfs/internal/catalog"
	"ndfs/internal/config"
	"ndfs/internal/control"
	"ndfs/internal/mount"
	"ndfs/internal/resolve"
	"ndfs/internal/spool"
	"ndfs/internal/stores"
	"ndfs/internal/telemetry"
	"ndfs/internal/tree"
	"ndfs/remote"
)

// Options configure a daemon.
type Options struct {
	config.Options
	// Version is shown in the status.
	Version string
	// Socket is the socket's path. If it is empty, a mount chooses one, and goes on
	// without a socket if that fails.
	Socket      string
	AllowOther  bool
	MetricsAddr string
	Log         telemetry.LogOptions
	// Drain is how long RunMount and RunServe go on serving what is open after a signal.
	Drain time.Duration
	// CrashLog is shown in the status.
	CrashLog string
	// Writing is only for a mount.
	Writing Writing
	// Stager may be nil. The daemon closes it with the socket.
	Stager control.Stager
}

// daemon is one source being served. Its fields do not change once start has returned.
type daemon struct {
	opts     Options
	resolver *resolve.Resolver
	catalog  *catalog.Catalog
	tree     *tree.Tree
	log      *slog.Logger
	problems *telemetry.Problems
	metrics  *telemetry.Metrics
	old      predecessor
	// spool is nil unless the mount is writable.
	spool *spool.Spool
	// socket and server are nil for a mount without a socket.
	socket *control.Socket
	server *control.Server
	// metricsServer is nil without a MetricsAddr.
	metricsServer *metricsServer
	// retire gives up the socket and the metrics' address, so that another daemon can have
	// them. The channel is closed once the socket's requests are answered.
	retire func() <-chan struct{}
	// fixed is the part of the status that never changes.
	fixed Status
	// closers run in reverse order, so each part stops before the parts that it uses.
	closers []func() error
}

// start checks that the source can be read, and opens the socket and the metrics.
// mountPoint is empty if there will be no mount. ctx bounds only the start.
func start(ctx context.Context, source stores.Location, mountPoint string, old predecessor, opts Options) (_ *daemon, err error) {
	d := &daemon{opts: opts, old: old, metrics: telemetry.NewMetrics()}
	d.retire = sync.OnceValue(d.stopListening)
	d.fixed = Status{
		Version: opts.Version, Revision: browse.Revision, Source: source.String(), MountPoint: mountPoint,
		Format: opts.Format, Containers: opts.Containers, PID: os.Getpid(), Started: time.Now(), CrashLog: opts.CrashLog,
		Files: opts.Writing.Files,
	}
	if d.log, d.problems, err = telemetry.NewLog(opts.Log); err != nil {
		return nil, err
	}
	if d.resolver, err = resolve.New(stores.Options{Options: opts.Options, Avoid: mountPoint}); err != nil {
		return nil, err
	}
	d.closers = append(d.closers, d.resolver.Close)
	d.resolver.Cache().LogTo(d.log)
	if err = d.openSource(ctx, source); err == nil {
		err = d.openSocket()
	}
	if err == nil && opts.MetricsAddr != "" {
		err = d.serveMetrics()
	}
	if err != nil {
		d.close()
		return nil, err
	}
	if d.server != nil {
		d.server.Start() // last, since requests read the fields above
	}
	return d, nil
}

func (d *daemon) openSource(ctx context.Context, source stores.Location) (err error) {
	if source.Local() {
		// The store avoids the mount point by comparing paths, so neither may have links.
		dir, err := mount.Resolve(path.Dir(source.Path))
		if err != nil {
			return err
		}
		source.Path = path.Join(dir, path.Base(source.Path))
	} else if err := d.resolver.Cache().Prepare(); err != nil {
		return err
	}
	if d.catalog, err = d.resolver.Catalog(ctx, source); err != nil {
		return err
	}
	root, err := d.statRoot(ctx, source)
	if err != nil {
		return err
	}
	d.tree = tree.New(d.catalog, root, tree.Options{
		Containers: d.opts.Containers, Files: d.opts.Writing.Files, Spool: d.spool, Status: d.statusJSON, Log: d.log,
	})
	if root.Kind == remote.File {
		if !d.opts.Writing.Files {
			d.fixed.File = path.Base(root.Path)
		}
		return d.tree.CheckRoot(ctx)
	}
	if err := d.checkEntry(ctx, source, root.Path); err != nil {
		return fmt.Errorf("cannot enter %s: %w", source, err)
	}
	return nil
}

// checkEntry fails for a directory that this user may stat but not look into.
func (d *daemon) checkEntry(ctx context.Context, source stores.Location, dir string) error {
	if source.Local() {
		return unix.Access(dir, unix.X_OK)
	}
	if source.Kind().ChecksEntry {
		// Any name inside would do. The error is unwrapped to leave that name out.
		if _, err := d.catalog.Stat(ctx, path.Join(dir, resolve.StatusPath)); errors.Is(err, fs.ErrPermission) {
			return errors.Unwrap(err)
		}
	}
	return nil
}

func (d *daemon) stopListening() <-chan struct{} {
	if d.metricsServer != nil {
		_ = d.metricsServer.close()
	}
	if d.server != nil {
		return d.server.Drain()
	}
	drained := make(chan struct{})
	close(drained)
	return drained
}

func (d *daemon) close() {
	for _, closePart := range slices.Backward(d.closers) {
		if err := closePart(); err != nil {
			d.log.Warn("stopping failed", "error", err)
		}
	}
}
