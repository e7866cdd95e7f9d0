package main

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ndfs/internal/daemon"
	"ndfs/internal/errkind"
	"ndfs/internal/stores"
)

func init() { register(newMountCommand) }

type mountFlags struct {
	*daemonFlags
	uid, gid   uint32
	foreground bool
	noExec     bool
	readOnly   bool
	directIO   bool
	replace    bool
}

// addMountFlags adds the flags that are also mount options.
func addMountFlags(flags *pflag.FlagSet) *mountFlags {
	f := &mountFlags{daemonFlags: addDaemonFlags(flags), uid: uint32(os.Geteuid()), gid: uint32(os.Getegid())}
	flags.Var((*userID)(&f.uid), "uid", "show files as owned by `USER` (default: the mounting user)")
	flags.Var((*groupID)(&f.gid), "gid", "show files as owned by `GROUP` (default: the mounting user's)")
	flags.BoolVar(&f.directIO, "direct-io", false, "bypass the page cache: faster for tensors that are read once, slower for those read again")
	flags.BoolVar(&f.daemon.Writing.Files, "files", false, "show containers as the files that they are, with their tensors in NAME.d")
	flags.BoolVar(&f.daemon.Writing.Writable, "writable", false, "let programs save files, each published whole when it is closed; implies --files")
	flags.StringVar(&f.daemon.Writing.SpoolDir, "spool-dir", "", "hold files that are being written in `DIR` (default: beside the cache)")
	flags.BoolVar(&f.replace, "replace", false, "take over a live mount of ndfs on DIR, whose daemon goes on serving what is open")
	flags.Lookup("uid").DefValue, flags.Lookup("gid").DefValue = "", ""
	return f
}

func newMountCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mount SOURCE DIR",
		Short: "Mount a checkpoint, or a directory of them",
		Long: `Mount a file or directory, with each container shown as a directory of tensors.
The mount is read-only without --writable. The command returns once DIR is mounted.
SOURCE is a local path, or has one of these forms:

` + storeURLs() + `

Each long flag is also an option, for -o, mount -t ndfs and fstab.`,
		Example: `  ndfs mount ./checkpoints /mnt/m
  ndfs mount s3://models/vision /mnt/m -o cache-size=20G,allow-other
  ndfs mount --writable s3://runs/42 /mnt/run
  ndfs mount --replace s3://models/vision /mnt/m
  ndfs mount -f --log-level debug model.safetensors /mnt/m`,
		Args: takes("SOURCE", "DIR"),
	}
	flags := addMountFlags(cmd.Flags())
	cmd.Flags().BoolVarP(&flags.foreground, "foreground", "f", false, "stay in the foreground, and unmount on SIGTERM, SIGINT or SIGHUP")
	options := cmd.Flags().StringArrayP("options", "o", nil, "set flags from a `LIST` such as cache-size=20G,allow-other")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := flags.setOptions(cmd.Flags(), *options, false); err != nil {
			return err
		}
		return runMount(cmd.Context(), flags, args[0], args[1])
	}
	return cmd
}

// parse checks the flags and the SOURCE, and returns what they say.
func (f *mountFlags) parse(source string) (stores.Location, daemon.MountOptions, error) {
	at, sourceErr := stores.Parse(source)
	opts, err := f.options()
	if f.readOnly && opts.Writing.Writable {
		err = errkind.Invalidf("the mount option ro contradicts writable")
	}
	return at, daemon.MountOptions{Options: opts, UID: f.uid, GID: f.gid, NoExec: f.noExec, DirectIO: f.directIO, Replace: f.replace}, cmp.Or(sourceErr, err)
}

func runMount(ctx context.Context, flags *mountFlags, source, dir string) error {
	at, opts, err := flags.parse(source)
	if err != nil {
		return err
	}
	return daemon.RunMount(ctx, at, dir, opts, flags.foreground)
}
