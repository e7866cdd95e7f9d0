package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"ndfs"
	"ndfs/format"
	"ndfs/internal/tree"
)

func init() { register(newDiffCommand) }

// exitTrouble is the status of a comparison that could not be made, as in diff(1).
const exitTrouble = 2

func newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff A B",
		Short: "Compare the tensors of two checkpoints",
		Long: `Compare the names, types, shapes and elements of the tensors of two checkpoints, in any
two formats. Each is a container, a folder that holds one, or one tensor. Metadata
is not compared.

Elements a and b are equal if |a - b| <= atol + rtol * |b|, or if both are NaN.

The exit status is 0 if A and B are equal, 1 if they differ, and 2 for trouble.`,
		SuggestFor: []string{"cmp", "compare"},
		Example: `  ndfs diff model.pt s3://models/model.safetensors
  ndfs diff step-100/ step-200/ --atol 1e-6 --json`,
		Args: takes("A", "B"),
	}
	flags := cmd.Flags()
	source := addSourceFlags(flags)
	var opts ndfs.DiffOptions
	flags.Var((*tolerance)(&opts.AbsTolerance), "atol", "allow an absolute difference of `X`")
	flags.Var((*tolerance)(&opts.RelTolerance), "rtol", "allow a difference of `X` times the element of B")
	asJSON := flags.Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var found diffReport
		err := source.withClient(func(client *ndfs.Client) (err error) {
			found, err = diff(cmd.Context(), client, args, opts)
			return err
		})
		if err == nil && *asJSON {
			err = printJSON(found)
		} else if err == nil {
			err = printLines(found.lines())
		}
		switch {
		case err != nil:
			return exitStatus{err, exitTrouble}
		case len(found.Differences) > 0:
			return errReported
		case !found.Equal:
			return exitStatus{errors.New("cannot tell whether they are equal, since ndfs cannot read all their tensors"), exitTrouble}
		}
		return nil
	}
	return cmd
}

func diff(ctx context.Context, client *ndfs.Client, paths []string, opts ndfs.DiffOptions) (diffReport, error) {
	var sides [2]*input
	unread := []string{}
	for i, path := range paths {
		checkpoint, err := client.Open(ctx, path)
		if err != nil {
			return diffReport{}, err
		}
		defer checkpoint.Close()
		if sides[i], err = newInput(path, checkpoint); err != nil {
			return diffReport{}, err
		}
		if err := checkpoint.CheckSkipped(false); err != nil {
			return diffReport{}, fmt.Errorf("%s: %w", path, err)
		}
		lost := tree.Description{
			Skipped:  slices.DeleteFunc(sides[i].info.Skipped, func(s format.Skipped) bool { return s.NoTensor }),
			Warnings: sides[i].info.Warnings,
		}
		reportLosses(path, lost.Losses())
		for _, skipped := range lost.Skipped {
			unread = append(unread, skipped.Name)
		}
	}
	var bar progress
	opts.Start = func(total int64) { bar = newProgress("comparing", total) }
	opts.Progress = func(bytes int64) { bar.add(bytes) }
	comparisons, err := ndfs.Diff(ctx, sides[0].tensors, alignLone(sides[0], sides[1]), opts)
	bar.finish()
	slices.Sort(unread)
	return newDiffReport(comparisons, slices.Compact(unread)), err
}

// tolerance is a flag that holds a finite number of 0 or more.
type tolerance float64

func (t *tolerance) Set(text string) error {
	x, err := strconv.ParseFloat(text, 64)
	if err != nil || !(x >= 0 && x <= math.MaxFloat64) {
		return errors.New("expected a number of 0 or more, such as 0.001 or 1e-6")
	}
	*t = tolerance(x)
	return nil
}

func (t *tolerance) String() string { return strconv.FormatFloat(float64(*t), 'g', -1, 64) }
func (*tolerance) Type() string     { return "number" }
