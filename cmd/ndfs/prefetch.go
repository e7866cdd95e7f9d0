package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ndfs"
	"ndfs/internal/text"
)

func init() { register(newPrefetchCommand) }

func newPrefetchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prefetch PATH...",
		Short: "Fill the cache",
		Long: `Fetch containers, tensors, files or whole directories into the cache, with the
containers' indexes. A PATH in a mount fills that mount's cache.`,
		Example: `  ndfs prefetch s3://models/vision/resnet-0000.params
  ndfs prefetch /mnt/m/llama`,
		Args: cobra.MinimumNArgs(1),
	}
	flags := addSourceFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		return flags.withClient(func(client *ndfs.Client) error { return prefetch(cmd.Context(), client, paths) })
	}
	return cmd
}

func prefetch(ctx context.Context, client *ndfs.Client, paths []string) error {
	p := client.NewPrefetcher()
	defer p.Close()
	failed := forEach(paths, func(path string) error {
		err := p.Add(ctx, path)
		if err == nil || isWrongCall(err) {
			return err
		}
		// The error of a directory has a line for each entry that failed.
		return forEach(strings.Split(err.Error(), "\n"), errors.New)
	})
	files, total := p.Size()
	if files == 0 || isWrongCall(failed) {
		return failed
	}
	start, bar := time.Now(), newProgress("fetching", total)
	err := p.Run(ctx, bar.add)
	if bar.finish(); err == nil {
		_, err = fmt.Printf("%s, %s, in %s\n", text.Count(files, "file"), text.Size(total), time.Since(start).Round(time.Millisecond))
	}
	return cmp.Or(err, failed)
}
