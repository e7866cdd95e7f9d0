package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"ndfs"
	"ndfs/internal/text"
)

func init() { register(newLsCommand) }

func newLsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls PATH",
		Short: "List a container's tensors",
		Long:  "List a container's tensors with their types, shapes and sizes, or a directory's entries.",
		Example: `  ndfs ls resnet-0000.params
  ndfs ls s3://models/gpt2/model.safetensors --json`,
		Args: cobra.ExactArgs(1),
	}
	flags := addSourceFlags(cmd.Flags())
	asJSON := cmd.Flags().Bool("json", false, "print index.json")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		return flags.withClient(func(client *ndfs.Client) error {
			out := bufio.NewWriter(os.Stdout)
			return errors.Join(list(cmd.Context(), out, client, paths[0], *asJSON), out.Flush())
		})
	}
	return cmd
}

func list(ctx context.Context, out io.Writer, client *ndfs.Client, path string, asJSON bool) error {
	checkpoint, err := client.Open(ctx, path)
	if errors.Is(err, syscall.EISDIR) {
		entries, err := client.ReadDir(ctx, path)
		if err != nil {
			return err
		}
		return printEntries(out, entries, asJSON)
	} else if err != nil {
		return err
	}
	defer checkpoint.Close()
	if !asJSON {
		return printTensors(out, checkpoint)
	}
	index, err := checkpoint.IndexJSON()
	if err == nil {
		_, err = out.Write(index)
	}
	return err
}

func printTensors(out io.Writer, checkpoint *ndfs.Checkpoint) error {
	info, tensors := checkpoint.Info(), checkpoint.Tensors()
	if info.HoldsRecords {
		_, err := fmt.Fprintf(out, "%s (%s)\n", text.Count(info.Records, "record"), info.Format)
		return err
	}
	table := newTable(out)
	fmt.Fprintln(table, "NAME\tDTYPE\tSHAPE\tSIZE")
	var total int64
	for _, tensor := range tensors {
		t := tensor.Info()
		fmt.Fprintf(table, "%s\t%s\t%s\t%s%s\n", text.Printable(t.Name), t.DType, shapeString(t.Shape), text.Size(t.Bytes), remarkOn(t))
		total += t.Bytes
	}
	for _, skipped := range info.Skipped {
		fmt.Fprintf(table, "%s\t-\t-\tskipped: %s\n", text.Printable(skipped.Name), text.Printable(skipped.Reason))
	}
	fmt.Fprintf(table, "%s, %s (%s)\n", text.Count(len(tensors), "tensor"), text.Size(total), info.Format)
	return table.Flush()
}

func remarkOn(t ndfs.TensorInfo) string {
	switch {
	case t.SameAs != "":
		return " (same as " + text.Printable(t.SameAs) + ")"
	case t.Sparse != "":
		return " (" + t.Sparse + ")"
	}
	return ""
}

func printEntries(out io.Writer, entries []ndfs.Entry, asJSON bool) error {
	if asJSON {
		type row struct {
			Name  string    `json:"name"`
			Kind  ndfs.Kind `json:"kind"`
			Bytes int64     `json:"bytes"`
		}
		rows := make([]row, len(entries))
		for i, entry := range entries {
			rows[i] = row{entry.Name, entry.Kind, entry.Size}
		}
		return printJSON(out, map[string][]row{"entries": rows})
	}
	table := newTable(out)
	fmt.Fprintln(table, "NAME\tKIND\tSIZE")
	for _, entry := range entries {
		size := "-"
		if entry.Kind == ndfs.KindFile {
			size = text.Size(entry.Size)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", text.Printable(entry.Name), entry.Kind, size)
	}
	return table.Flush()
}
