package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"ndfs/internal/errkind"
	"ndfs/internal/resolve"
	"ndfs/internal/spool"
	"ndfs/internal/text"
)

func init() { register(newPushCommand) }

func newPushCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push [PATH...]",
		Short: "Publish the saves that a store did not take",
		Long: `Publish the files that a writable mount has kept because their store refused them or
was away. A PATH picks those at or under it, and may be a URL or lie in the mount.
Without one, all are published. The command uses its own credentials, and needs no mount.`,
		Example: `  ndfs push --list
  ndfs push /mnt/run
  ndfs push --discard s3://runs/42/step-900.pt`,
	}
	flags := addSourceFlags(cmd.Flags())
	spoolDir := cmd.Flags().String("spool-dir", "", "look in `DIR` (default: the mount's, or else beside the cache)")
	list := cmd.Flags().Bool("list", false, "only list the files")
	discard := cmd.Flags().Bool("discard", false, "delete the files, and publish nothing")
	force := cmd.Flags().Bool("force", false, "replace even a file that has changed since")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		opts, err := flags.options()
		if err != nil {
			return err
		}
		if *discard && (*list || *force || len(paths) == 0) {
			return errkind.Invalidf("--discard needs a PATH, and goes with neither --list nor --force")
		}
		files, failed := resolve.FindKept(paths, *spoolDir, opts.CacheDir)
		if len(files) == 0 && failed == nil {
			return printLine("no file is kept")
		}
		return cmp.Or(forEach(files, func(kept spool.Kept) error {
			switch {
			case *list:
				return printLine("%s", keptString(kept.Summary))
			case *discard:
				return printIfDone(kept.Discard(), "discarded", kept)
			}
			return printIfDone(resolve.Push(cmd.Context(), opts, kept, *force), "published", kept)
		}), failed)
	}
	return cmd
}

func printIfDone(err error, verb string, kept spool.Kept) error {
	if err != nil {
		return err
	}
	return printLine("%s %s, %s", verb, kept.URL, text.Size(kept.Size))
}

func keptString(kept spool.Summary) string {
	return fmt.Sprintf("%s, %s, since %s in %s: %s", kept.URL, text.Size(kept.Size), kept.Time.Local().Format(time.DateTime), kept.File, kept.Error)
}
