package daemon

import (
	"context"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"

	"ndfs/internal/stores"
)

// RunMount is `ndfs mount`. In the foreground it returns when the mount has gone, or
// has drained after a signal. Otherwise it starts this program again, with the same
// arguments, and returns when that child has mounted.
func RunMount(ctx context.Context, source stores.Location, dir string, opts MountOptions, foreground bool) error {
	running, draining := catchSignals(ctx, opts.Drain)
	parent := waitingParent()
	if parent == nil && !foreground {
		return runInBackground(running)
	}
	if opts.Log.Background = parent != nil; parent != nil && opts.Log.File == "" {
		opts.CrashLog = keepCrashes()
	}
	m, err := Mount(running, source, dir, opts)
	if err != nil && parent != nil {
		parent.tell(err.Error())
		return nil // the parent reports it
	} else if err != nil {
		return err
	}
	defer m.Close()
	leaveDirectory()
	notifySystemd(systemd.SdNotifyReady)
	parent.leave()
	go collectOften()
	select {
	case <-m.Ended():
		return nil
	case <-running.Done():
	}
	if !m.leaving.Load() { // the unit of a daemon that was replaced goes on
		notifySystemd(systemd.SdNotifyStopping)
	}
	if err := m.drain(); err != nil {
		return err
	}
	m.daemon.awaitDrain(draining, m.Ended())
	return nil
}

// RunServe is `ndfs serve`: a daemon with only its socket, until it has drained after a signal.
func RunServe(ctx context.Context, source stores.Location, opts Options) error {
	running, draining := catchSignals(ctx, opts.Drain)
	d, err := start(running, source, "", predecessor{}, opts)
	if err != nil {
		return err
	}
	defer d.close()
	leaveDirectory()
	d.log.Info("serving", "source", source.String(), "socket", d.fixed.Socket)
	notifySystemd(systemd.SdNotifyReady)
	<-running.Done()
	notifySystemd(systemd.SdNotifyStopping)
	d.awaitDrain(draining, d.retire())
	return nil
}

func (d *daemon) awaitDrain(ctx context.Context, drained <-chan struct{}) {
	select {
	case <-drained:
	case <-ctx.Done():
		d.log.Info("the drain is over, so anything that is still open will fail")
	}
}

// collectOften keeps a mount's heap level, and never returns. go-fuse makes a buffer for each
// size of read, and pools it until a cycle of the collector has passed without its use. Paced by
// allocation alone, each cycle would pool more and so last longer, up to hundreds of MiB.
func collectOften() {
	const interval, restPerWork = 3 * time.Second, 50 // a large heap is collected less often
	for took := time.Duration(0); ; {
		time.Sleep(max(interval, restPerWork*took))
		began := time.Now()
		runtime.GC()
		took = time.Since(began)
	}
}

// leaveDirectory changes to "/", so that the daemon keeps no file system busy. It
// stays if a variable names credentials by a relative path, since that path must
// still work when they are renewed.
func leaveDirectory() {
	prefixes := slices.Concat(stores.Each(func(k stores.Kind) []string { return k.EnvPrefixes })...)
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		isOfAStore := slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if file := strings.TrimPrefix(value, "FILE:"); isOfAStore && !path.IsAbs(file) && unix.Access(file, unix.F_OK) == nil {
			return
		}
	}
	_ = os.Chdir("/")
}
