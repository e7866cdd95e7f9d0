package main

import (
	"github.com/spf13/cobra"

	"ndfs/internal/mount"
)

func init() { register(newUnmountCommand) }

func newUnmountCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "unmount DIR",
		Aliases: []string{"umount"},
		Short:   "Unmount a directory",
		Long:    "Unmount a directory, after which its daemon ends. umount and fusermount3 -u do the same.",
		Example: `  ndfs unmount /mnt/m
  ndfs unmount --force /mnt/m`,
		Args: takes("DIR"),
	}
	force := cmd.Flags().Bool("force", false, "unmount even if files are open or the daemon is stuck")
	cmd.RunE = func(_ *cobra.Command, args []string) error { return mount.Unmount(args[0], *force) }
	return cmd
}
