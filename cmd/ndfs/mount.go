package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"ndfs/fs"
	"ndfs/internal/linkpath"
	"ndfs/internal/location"
	"ndfs/internal/mount"
)

// kernelReadahead keeps several of the largest reads under way for one reader.
const kernelReadahead = 4 << 20

func init() { register(newMountCommand) }

type mountFlags struct {
	*daemonFlags
	uid, gid   uint32
	foreground bool
	noExec     bool
	directIO   bool
}

// addMountFlags adds those that are also mount options.
func addMountFlags(flags *pflag.FlagSet) *mountFlags {
	f := &mountFlags{daemonFlags: addDaemonFlags(flags), uid: uint32(os.Geteuid()), gid: uint32(os.Getegid())}
	flags.Var((*userID)(&f.uid), "uid", "show files as owned by `USER` (default: the mounting user)")
	flags.Var((*groupID)(&f.gid), "gid", "show files as owned by `GROUP` (default: the mounting user's)")
	flags.BoolVar(&f.directIO, "direct-io", false, "bypass the page cache: faster for tensors that are read once, slower for those read again")
	flags.Lookup("uid").DefValue, flags.Lookup("gid").DefValue = "", ""
	return f
}

func newMountCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mount SOURCE DIR",
		Short: "Mount a checkpoint, or a directory of them",
		Long: `Mount a file or directory, read-only, with each container shown as a directory of
tensors. SOURCE is a path, file://, s3://bucket/key-or-prefix or
hdfs://[host:port|nameservice]/path. The command returns once DIR is mounted.

Each long flag is also an option, for -o, mount -t ndfs and fstab.`,
		Example: `  ndfs mount ./checkpoints /mnt/m
  ndfs mount s3://models/vision /mnt/m -o cache-size=20G,allow-other
  ndfs mount -f --log-level debug model.safetensors /mnt/m`,
		Args: cobra.ExactArgs(2),
	}
	flags := addMountFlags(cmd.Flags())
	cmd.Flags().BoolVarP(&flags.foreground, "foreground", "f", false, "stay in the foreground, and unmount on SIGTERM or SIGINT")
	options := cmd.Flags().StringArrayP("options", "o", nil, "set flags from a `LIST` such as cache-size=20G,allow-other")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := flags.setOptions(cmd.Flags(), *options, false); err != nil {
			return err
		}
		return runMount(cmd.Context(), flags, args[0], args[1])
	}
	return cmd
}

func runMount(ctx context.Context, flags *mountFlags, source, dir string) error {
	at, err := parseLocation(source)
	if err != nil {
		return err
	}
	if err := flags.settle(); err != nil {
		return err
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	parent, isChild := waitingParent()
	if !isChild && !flags.foreground {
		return runInBackground(ctx)
	}
	flags.log.Background = isChild
	err = serveMount(ctx, flags, at, dir, parent)
	parent.fail(err)
	return err
}

// serveMount returns when the mount has gone, or has been taken down as ctx ended.
func serveMount(ctx context.Context, flags *mountFlags, source location.Location, dir string, parent *parentPipe) error {
	dir, cleared, err := mount.Prepare(dir)
	if err != nil {
		return err
	}
	if err := cmp.Or(flags.checkOutside(source, dir), mount.Check()); err != nil {
		return err
	}
	d, err := startDaemon(ctx, flags.daemonFlags, source, dir)
	if err != nil {
		return err
	}
	defer d.close()
	if cleared {
		d.log.Info("cleared a mount whose daemon had died", "dir", dir)
	}
	root := d.tree.Root(ctx)
	m, err := mount.Attach(dir, mount.Options{Source: source.String(), AllowOther: flags.allowOther, NoExec: flags.noExec, MaxRead: fs.MaxRead})
	if err != nil {
		return err
	}
	ended, err := fs.Serve(m.Device, d.tree, root, flags.fsOptions(d, source))
	if err != nil {
		return errors.Join(err, m.Leave())
	}
	if err := m.SetReadahead(kernelReadahead); err != nil {
		d.log.Debug("the kernel's readahead stays as it is", "error", err)
	}
	leaveDirectory()
	d.log.Info("mounted", "source", source.String(), "dir", dir)
	parent.ready()
	notifySystemd(systemd.SdNotifyReady)
	select {
	case <-ended:
	case <-ctx.Done():
		notifySystemd(systemd.SdNotifyStopping)
		err = m.Leave()
	}
	d.log.Info("unmounted", "dir", dir)
	return err
}

func (f *mountFlags) fsOptions(d *daemon, source location.Location) fs.Options {
	opts := fs.Options{
		NameTTL: f.metadataTTL, Local: source.Local(), DirectIO: f.directIO, UID: f.uid, GID: f.gid,
		Socket: d.status().Socket, Log: d.log, Observe: d.metrics.Observe,
	}
	var disk unix.Statfs_t
	if !opts.Local {
		opts.NameTTL /= 2 // the catalog has the other half
	} else if unix.Statfs(source.Path, &disk) == nil {
		opts.Stacked = disk.Type == unix.OVERLAYFS_SUPER_MAGIC
	}
	return opts
}

// checkOutside refuses to hide what the daemon needs, for which it would then
// wait on itself.
func (f *mountFlags) checkOutside(source location.Location, dir string) error {
	needed := [][2]string{{"cache directory", f.cacheDir}, {"log file", f.log.File}}
	if source.Local() {
		needed = append([][2]string{{"source", source.Path}}, needed...)
	}
	for _, need := range needed {
		what, path := need[0], need[1]
		if resolved, err := mount.Resolve(path); err == nil && path != "" && linkpath.Within(resolved, dir) {
			return fmt.Errorf("the %s %s lies inside the mount point %s, which would hide it: mount on another directory", what, path, dir)
		}
	}
	return nil
}

func notifySystemd(state string) {
	_, _ = systemd.SdNotify(false, state) // systemd has its own timeout for a message that is lost
}
