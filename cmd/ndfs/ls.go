package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"ndfs/internal/tree"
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
		return flags.eachPath(paths, func(r *resolver, path string) error {
			out := bufio.NewWriter(os.Stdout)
			return errors.Join(list(cmd.Context(), out, r, path, *asJSON), out.Flush())
		})
	}
	return cmd
}

func list(ctx context.Context, out io.Writer, r *resolver, name string, asJSON bool) error {
	described, ok, err := describeMounted(name)
	if err != nil {
		return err
	}
	if !ok {
		found, err := r.resolve(ctx, name)
		if err != nil {
			return err
		}
		switch node := tree.AsContainer(found.node).(type) {
		case *tree.Container:
			described, err = node.Describe(ctx)
		case tree.Dir:
			return listDirectory(ctx, out, node, asJSON)
		default:
			described, err = describeSelection(ctx, found)
		}
		if err != nil {
			return err
		}
	}
	if asJSON {
		return printJSON(out, described)
	}
	return printTensors(out, described)
}

// describeMounted asks the daemon, which may have the index at hand.
func describeMounted(name string) (described tree.Description, ok bool, err error) {
	dir, ok := mountedPath(name)
	if !ok {
		return described, false, nil
	}
	if text, err := os.ReadFile(path.Join(dir, indexPath)); err == nil {
		return described, true, json.Unmarshal(text, &described)
	}
	if cause, err := os.ReadFile(path.Join(dir, errorPath)); err == nil {
		return described, true, errors.New(strings.TrimSpace(string(cause)))
	}
	return described, false, nil
}

func describeSelection(ctx context.Context, found target) (tree.Description, error) {
	selection, err := found.selectTensors(ctx)
	if err != nil {
		return tree.Description{}, err
	}
	defer selection.Close()
	return selection.Describe(path.Base(found.path)), nil
}

func printTensors(out io.Writer, d tree.Description) error {
	if d.Records != nil {
		_, err := fmt.Fprintf(out, "%s (%s)\n", count(*d.Records, "record"), d.Format)
		return err
	}
	table := newTable(out)
	fmt.Fprintln(table, "NAME\tDTYPE\tSHAPE\tSIZE")
	var total int64
	for _, t := range d.Tensors {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s%s\n", printable(t.Name), t.DType, shapeString(t.Shape), sizeString(t.Bytes), remarkOn(t))
		total += t.Bytes
	}
	for _, skipped := range d.Skipped {
		fmt.Fprintf(table, "%s\t-\t-\tskipped: %s\n", printable(skipped.Name), printable(skipped.Reason))
	}
	fmt.Fprintf(table, "%s, %s (%s)\n", count(len(d.Tensors), "tensor"), sizeString(total), d.Format)
	return table.Flush()
}

func remarkOn(t tree.DescribedTensor) string {
	switch {
	case t.SameAs != "":
		return " (same as " + printable(t.SameAs) + ")"
	case t.Sparse != "":
		return " (" + t.Sparse + ")"
	}
	return ""
}

func listDirectory(ctx context.Context, out io.Writer, dir tree.Dir, asJSON bool) error {
	type row struct {
		Name  string `json:"name"`
		Kind  string `json:"kind"`
		Bytes int64  `json:"bytes"`
	}
	listing, err := dir.List(ctx)
	if err != nil {
		return err
	}
	rows := make([]row, listing.Len)
	for i, entry := range entriesOf(listing) {
		if entry.Node == nil {
			entry.Node, _ = dir.Lookup(ctx, entry.Name) // a failure shows as the kind
		}
		if rows[i] = (row{Name: entry.Name, Kind: kindOf(entry.Node)}); entry.Node != nil {
			rows[i].Bytes = entry.Node.Stat().Size
		}
	}
	if asJSON {
		return printJSON(out, map[string][]row{"entries": rows})
	}
	table := newTable(out)
	fmt.Fprintln(table, "NAME\tKIND\tSIZE")
	for _, r := range rows {
		size := "-"
		if r.Kind == "file" {
			size = sizeString(r.Bytes)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", printable(r.Name), r.Kind, size)
	}
	return table.Flush()
}

func kindOf(node tree.Node) string {
	switch node.(type) {
	case *tree.Container:
		return "container"
	case tree.Dir:
		return "directory"
	case tree.Link:
		return "link"
	case tree.File:
		return "file"
	}
	return "unreadable"
}
