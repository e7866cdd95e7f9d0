package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"ndfs"
)

func init() { register(newCatCommand) }

func newCatCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cat PATH...",
		Short: "Print any file or view",
		Long:  "Print files, tensors and views as cat would in a mount. A container prints its own bytes.",
		Example: `  ndfs cat resnet-0000.params/arg:conv0_weight@0.txt
  ndfs cat s3://models/gpt2/model.safetensors/wte.weight@0:128@float16.npy > rows.npy`,
		Args: takes("PATH..."),
	}
	flags := addSourceFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, paths []string) error { return flags.eachPath(cmd.Context(), paths, cat) }
	return cmd
}

func cat(ctx context.Context, client *ndfs.Client, path string) error {
	file, err := client.OpenFile(ctx, path)
	if err != nil {
		return err
	}
	defer file.Close()
	reportLosses(path, file.Losses())
	_, err = file.WriteTo(os.Stdout)
	return err
}
