package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"ndfs/internal/readahead"
	"ndfs/internal/tree"
)

func init() { register(newCatCommand) }

func newCatCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cat PATH...",
		Short: "Print any file or view",
		Long:  "Print files, tensors and views as cat would in a mount. A container prints its own bytes.",
		Example: `  ndfs cat resnet-0000.params/arg:conv0_weight@0.txt
  ndfs cat s3://models/gpt2/model.safetensors/wte.weight@0:128@float16.npy > rows.npy`,
		Args: cobra.MinimumNArgs(1),
	}
	flags := addSourceFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		return flags.eachPath(paths, func(r *resolver, path string) error { return cat(cmd.Context(), r, path) })
	}
	return cmd
}

func cat(ctx context.Context, r *resolver, path string) error {
	if file, ok := openMounted(path); ok {
		defer file.Close()
		// Hiding the file's type keeps io.Copy to the buffer, which is faster here.
		_, err := io.CopyBuffer(struct{ io.Writer }{os.Stdout}, struct{ io.Reader }{file}, make([]byte, 1<<20))
		if err != nil {
			return fmt.Errorf("%w (`ndfs status` has the cause)", err)
		}
		return nil
	}
	found, err := r.resolve(ctx, path)
	if err != nil {
		return err
	}
	node, err := tree.AsPlainFile(ctx, found.node)
	if err != nil {
		return err
	}
	file, ok := node.(tree.File)
	if !ok {
		return fmt.Errorf("%s is not a file: `ndfs ls` lists it", path)
	}
	handle, err := file.Open(ctx)
	if err != nil {
		return err
	}
	defer handle.Close()
	return readahead.Copy(ctx, os.Stdout, handle.Extent)
}

// openMounted opens a regular file of a mount. If it cannot, resolving the path
// will find a better reason than an errno.
func openMounted(path string) (*os.File, bool) {
	direct, ok := mountedPath(path)
	if info, err := os.Stat(direct); !ok || err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	file, err := os.Open(direct)
	return file, err == nil
}
