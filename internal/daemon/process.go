package daemon

import (
	"context"
	"os"
	"os/signal"
	"path"
	"slices"
	"strings"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"

	"ndfs/internal/stores"
)

// RunMount is `ndfs mount`. In the foreground it returns when the mount has gone,
// and unmounts if ctx ends. Otherwise it starts this program again, with the same
// arguments, and returns when that child has mounted.
func RunMount(ctx context.Context, source stores.Location, dir string, opts MountOptions, foreground bool) error {
	parent := waitingParent()
	if parent == nil && !foreground {
		return runInBackground(ctx)
	}
	surviveClosedLog()
	opts.Log.Background = parent != nil
	m, err := Mount(ctx, source, dir, opts)
	if err != nil {
		parent.tell(err.Error())
		return err
	}
	defer m.Close()
	leaveDirectory()
	parent.tell(readyWord)
	notifySystemd(systemd.SdNotifyReady)
	select {
	case <-m.Ended():
		return nil
	case <-ctx.Done():
		notifySystemd(systemd.SdNotifyStopping)
		return m.Detach()
	}
}

// RunServe is `ndfs serve`: a daemon with only its socket, until ctx ends.
func RunServe(ctx context.Context, source stores.Location, opts Options) error {
	surviveClosedLog()
	d, err := start(ctx, source, "", opts)
	if err != nil {
		return err
	}
	defer d.close()
	leaveDirectory()
	d.log.Info("serving", "source", source.String(), "socket", d.fixed.Socket)
	notifySystemd(systemd.SdNotifyReady)
	<-ctx.Done()
	notifySystemd(systemd.SdNotifyStopping)
	return nil
}

// surviveClosedLog catches SIGPIPE. Otherwise Go would end the daemon when it logs
// to a standard error that nobody reads any more.
func surviveClosedLog() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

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

func notifySystemd(state string) {
	_, _ = systemd.SdNotify(false, state) // systemd has its own timeout for a message that is lost
}
