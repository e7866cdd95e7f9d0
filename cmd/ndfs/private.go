package main

import (
	"github.com/spf13/cobra"

	"ndfs/accel"
	"ndfs/internal/daemon"
	"ndfs/internal/staging"
)

func init() { register(newPrivateCommand) }

func newPrivateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:    "private-daemon",
		Short:  "Serve any PATH to the Python process that started this one",
		Hidden: true,
		Args:   cobra.NoArgs,
	}
	flags := addSourceFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		opts, err := flags.options()
		if err != nil {
			return err
		}
		stager := staging.New(accel.Options{HelperArgs: []string{helperCommand}})
		return daemon.RunPrivate(cmd.Context(), daemon.Options{Options: opts, Stager: stager})
	}
	return cmd
}
