package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"ndfs"
	"ndfs/internal/text"
)

func init() { register(newLsCommand) }

func newLsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls PATH",
		Short: "List a container's tensors",
		Long: `List a container's tensors with their types, shapes and sizes, or a directory's entries.
After the tensors come any skipped entries and warnings, and the start of the
metadata. Long lists are summed up, and --json has all of them.`,
		SuggestFor: []string{"list", "info", "inspect"},
		Example: `  ndfs ls resnet-0000.params
  ndfs ls s3://models/gpt2/model.safetensors --json`,
		Args: takes("PATH"),
	}
	flags := addSourceFlags(cmd.Flags())
	asJSON := cmd.Flags().Bool("json", false, "print index.json")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		return flags.withClient(func(client *ndfs.Client) error { return list(cmd.Context(), client, paths[0], *asJSON) })
	}
	return cmd
}

func list(ctx context.Context, client *ndfs.Client, path string, asJSON bool) error {
	entry, err := client.Stat(ctx, path)
	if err != nil {
		return err
	}
	if entry.Kind == ndfs.KindDirectory { // which Open would take for its checkpoint
		return listDirectory(ctx, client, path, asJSON)
	}
	checkpoint, err := client.Open(ctx, path)
	if err != nil {
		return err
	}
	defer checkpoint.Close()
	switch info := checkpoint.Info(); {
	case asJSON:
		index, err := checkpoint.IndexJSON()
		if err == nil {
			_, err = os.Stdout.Write(index)
		}
		return err
	case info.HoldsRecords:
		return printLine("%s (%s)", text.Count(info.Records, "record"), info.Format)
	default:
		return printLines(tensorLines(stdoutPage(), info, checkpoint.Tensors()))
	}
}

func listDirectory(ctx context.Context, client *ndfs.Client, path string, asJSON bool) error {
	entries, err := client.ReadDir(ctx, path)
	if err != nil {
		return err
	}
	if !asJSON {
		return printLines(entryTable(stdoutPage(), entries))
	}
	type row struct {
		Name  string    `json:"name"`
		Kind  ndfs.Kind `json:"kind"`
		Bytes int64     `json:"bytes"`
	}
	rows := make([]row, len(entries))
	for i, entry := range entries {
		rows[i] = row{entry.Name, entry.Kind, entry.Size}
	}
	return printJSON(map[string][]row{"entries": rows})
}
