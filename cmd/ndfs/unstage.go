package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"ndfs/internal/text"
)

func init() { register(newUnstageCommand) }

func newUnstageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unstage PATH",
		Short: "Free the GPU memory of staged tensors",
		Long: `Free the GPU copies of PATH and of all beneath it. A copy that jobs still map is freed
when the last of them lets go, and counts against --device-memory until then.`,
		Example: `  ndfs unstage /mnt/m/model.safetensors
  ndfs unstage /mnt/m --device cuda:1`,
		Args: takes("PATH"),
	}
	flags := addStagingFlags(cmd.Flags(), "free only the copies on `cuda:N` (default: on every GPU)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var only string
		if flags.device != "" {
			device, err := findDevice(flags.device)
			if err != nil {
				return err
			}
			only = device
		}
		daemon, path, err := flags.findDaemon(args[0])
		if err != nil {
			return err
		}
		freed, err := daemon.Unstage(cmd.Context(), path, only)
		if err == nil && len(freed) == 0 {
			return fmt.Errorf("%s is not staged: `ndfs status` lists what is", args[0])
		}
		for _, staged := range freed {
			fmt.Print("unstaged ", stagedString(staged))
			if staged.Jobs > 0 {
				fmt.Printf(", still in use by %s", text.Count(staged.Jobs, "job"))
			}
			fmt.Println()
		}
		return err
	}
	return cmd
}
