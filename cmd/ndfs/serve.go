package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"ndfs/internal/daemon"
	"ndfs/internal/errkind"
	"ndfs/internal/stores"
)

func init() { register(newServeCommand) }

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve SOURCE --socket FILE",
		Short: "Run the daemon without FUSE, for hosts that deny /dev/fuse",
		Long: `Serve SOURCE at a Unix socket, and mount nothing. Jobs pass socket= to ndfs.load and
ndfs.share, with paths relative to SOURCE. The command runs until SIGTERM or SIGINT.`,
		Example: `  ndfs serve s3://models/vision --socket /tmp/ndfs.sock
  ndfs stage resnet-0000.params --device cuda:0 --socket /tmp/ndfs.sock`,
		Args: takes("SOURCE"),
	}
	flags := addDaemonFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return runServe(cmd.Context(), flags, args[0]) }
	return cmd
}

func runServe(ctx context.Context, flags *daemonFlags, source string) error {
	if flags.daemon.Socket == "" {
		return errkind.Invalidf("serve needs --socket FILE, the path at which jobs will reach it")
	}
	at, sourceErr := stores.Parse(source)
	opts, err := flags.options()
	if err = cmp.Or(sourceErr, err); err != nil {
		return err
	}
	return daemon.RunServe(ctx, at, opts)
}
