package main

import (
	"fmt"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"ndfs/internal/doctor"
	"ndfs/internal/resolve"
	"ndfs/internal/stores"
	"ndfs/internal/text"
)

func init() { register(newDoctorCommand) }

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [SOURCE]",
		Short: "Check this host, and say how to mend what is missing",
		Long: `Check FUSE with a trial mount, passthrough, the helper for fstab, the cache folder
and its file system, and CUDA. Given a SOURCE, check the credentials and the store
too, by reading from it. Run it as the user who will mount, with the same flags.

A note is about something that ndfs works without. The exit status is 1 only if
a check says FAIL.`,
		Example: `  ndfs doctor
  ndfs doctor s3://models/vision --profile training --cache-dir /scratch/ndfs`,
		Args: takes("[SOURCE]"),
	}
	flags := addSourceFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var source *stores.Location
		if len(args) > 0 {
			at, err := stores.Parse(args[0])
			if err != nil {
				return err
			}
			source = &at
		}
		return flags.withResolver(func(r *resolve.Resolver) error { return printFindings(doctor.Examine(cmd.Context(), r, source)) })
	}
	return cmd
}

func printFindings(findings iter.Seq[doctor.Finding]) error {
	failures := 0
	for f := range findings {
		if err := printLine("%-4s  %-11s  %s", f.Verdict, f.Subject, strings.ReplaceAll(f.Detail, "\n", "; ")); err != nil {
			return err
		}
		if f.Verdict == doctor.Failed {
			failures++
		}
	}
	if failures > 0 {
		return fmt.Errorf("%s failed", text.Count(failures, "check"))
	}
	return nil
}
