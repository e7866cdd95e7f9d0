package main

import (
	"github.com/spf13/cobra"

	"ndfs/accel"
)

const helperCommand = "cuda-helper"

func init() { register(newHelperCommand) }

func newHelperCommand() *cobra.Command {
	return &cobra.Command{
		Use:    helperCommand,
		Short:  "Run the CUDA driver for the daemon that started this process",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(*cobra.Command, []string) error { return accel.RunHelper() },
	}
}
