package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const mountHelperName = "mount.ndfs"

// newMountHelperCommand speaks the protocol by which mount(8) calls its helpers.
func newMountHelperCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     mountHelperName + " SOURCE DIR",
		Short:   "Mount a checkpoint for mount(8)",
		Long:    "Mount as `ndfs mount` does, for mount -t ndfs and fstab. Each of that command's long flags is an option here.",
		Example: "  mount -t ndfs s3://models/vision /mnt/m -o cache-size=20G,allow-other",
		Args:    takes("SOURCE", "DIR"),
		Version: versionString(),
	}
	cmd.CompletionOptions.DisableDefaultCmd = true
	own := cmd.Flags()
	options := own.StringArrayP("options", "o", nil, "a `LIST` such as cache-size=20G,allow-other")
	sloppy := own.BoolP("sloppy", "s", false, "ignore unknown options, with a warning")
	fake := own.BoolP("fake", "f", false, "check the arguments, and mount nothing")
	verbose := own.BoolP("verbose", "v", false, "say what was mounted")
	own.BoolP("no-mtab", "n", false, "ignored: the kernel keeps the mount table")
	own.StringP("types", "t", "", "ignored: the `TYPE` is ndfs")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings := pflag.NewFlagSet(mountHelperName, pflag.ContinueOnError)
		flags := addMountFlags(settings)
		if err := flags.setOptions(settings, *options, *sloppy); err != nil {
			return err
		}
		if *fake {
			_, _, err := flags.parse(args[0])
			return err
		}
		err := runMount(cmd.Context(), flags, args[0], args[1])
		if err == nil && *verbose {
			err = printLine("%s: %s mounted on %s", mountHelperName, args[0], args[1])
		}
		return err
	}
	return cmd
}
