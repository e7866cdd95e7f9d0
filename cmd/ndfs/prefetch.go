package main

import (
	"cmp"
	"context"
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
		Args: takes("PATH..."),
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
	failed := forEach(paths, func(path string) error { return p.Add(ctx, path) })
	files, total := p.Size()
	if files == 0 || isWrongCall(failed) {
		return failed
	}
	start, bar := time.Now(), newProgress("fetching", total)
	err := p.Run(ctx, bar.add)
	if bar.finish(); err == nil {
		err = printLine("%s, %s, in %s", text.Count(files, "file"), text.Size(total), time.Since(start).Round(time.Millisecond))
	}
	return cmp.Or(err, failed)
}
