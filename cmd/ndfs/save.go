package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ndfs"
	"ndfs/internal/errkind"
	"ndfs/internal/export"
	"ndfs/internal/resolve"
	"ndfs/internal/text"
)

func init() { register(newSaveCommand) }

// saveFlags are the flags of save.
type saveFlags struct {
	renames             []string
	concat              string
	list, force, strict bool
}

func newSaveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "save DEST PATH...",
		Short: "Write tensors as one container",
		Long: "Write tensors to " + storeTitles() + `: a whole container, or nothing.
The ending of DEST picks the format: ` + text.Alternatives(export.Formats()) + `.

A container adds all its tensors, a tensor or view adds itself under its stored
name, and a bare .npy file under its stem. A folder stands for its checkpoint. The
PATH - is a safetensors stream on standard input, whose order is kept.

Each entry that is left out is named on standard error. An input of which no tensor
can be read is an error.`,
		SuggestFor: []string{"convert", "export", "merge"},
		Example: `  ndfs save s3://models/resnet.safetensors resnet-0000.params
  ndfs save head.npz model.pt/fc.weight@0:10@float16.npy --rename fc.weight=w
  ndfs save all.npy --concat all part-0.npy part-1.npy`,
		Args: takes("DEST", "PATH..."),
	}
	flags := cmd.Flags()
	source, opts := addSourceFlags(flags), new(saveFlags)
	flags.StringArrayVar(&opts.renames, "rename", nil, "rename a tensor, as `OLD=NEW` (may be repeated)")
	flags.StringVar(&opts.concat, "concat", "", "join all inputs along the first axis, as one tensor `NAME`")
	flags.BoolVar(&opts.list, "list", false, "drop the names")
	flags.BoolVar(&opts.force, "force", false, "replace DEST if it exists")
	flags.BoolVar(&opts.strict, "strict", false, "fail if an input has a tensor that ndfs cannot read")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("concat") && opts.concat == "" {
			return errkind.Invalidf("--concat needs a name for the joined tensor, and was given an empty one")
		}
		if err := cmp.Or(
			refuseTogether(flags, "rename", "concat", "--concat gives the one tensor its name"),
			refuseTogether(flags, "rename", "list", "--list drops all names"),
		); err != nil {
			return err
		}
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		return source.withClient(func(client *ndfs.Client) error { return opts.save(ctx, client, args[0], args[1:]) })
	}
	return cmd
}

func (o *saveFlags) save(ctx context.Context, client *ndfs.Client, dest string, paths []string) error {
	// These checks come first, since opening the inputs may take long.
	_, ending, err := resolve.Destination(dest)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(o.renames, func(pair string) bool { return !strings.Contains(pair, "=") }); i >= 0 {
		return errkind.Invalidf("--rename takes OLD=NEW, not %q", o.renames[i])
	}
	inputs := saveInputs{strict: o.strict, keepStrings: ending == "npz" && o.concat == ""}
	defer inputs.close()
	if err := inputs.open(ctx, client, paths); err != nil {
		return err
	}
	if inputs.keepStrings && inputs.named && !o.list {
		inputs.dropRepeatedStrings()
	}
	metadata, err := inputs.metadata()
	if err != nil {
		return err
	}
	tensors, err := o.arrange(&inputs)
	if err != nil {
		return err
	}
	var bar progress
	err = client.Save(ctx, dest, tensors, ndfs.SaveOptions{
		Replace: o.force, Metadata: metadata, Unnamed: o.list,
		Start:    func(total int64) { bar = newProgress("saving", total) },
		Progress: func(bytes int64) { bar.add(bytes) },
	})
	if bar.finish(); errors.Is(err, fs.ErrExist) && !o.force {
		return fmt.Errorf("%w (--force replaces it)", err)
	}
	return err
}

// arrange applies --concat or --rename.
func (o *saveFlags) arrange(inputs *saveInputs) ([]*ndfs.Tensor, error) {
	switch {
	case o.concat != "":
		joined, err := ndfs.Concat(o.concat, inputs.tensors...)
		return []*ndfs.Tensor{joined}, err
	case len(o.renames) == 0:
		return inputs.tensors, nil
	}
	names := inputs.names()
	newNames, err := parseRenames(o.renames, names)
	if err != nil {
		return nil, err
	}
	renamed := make([]*ndfs.Tensor, len(names))
	for i, name := range names {
		if newName, ok := newNames[name]; ok {
			name = newName
		}
		renamed[i] = inputs.tensors[i].Renamed(name)
	}
	return renamed, nil
}

// parseRenames splits each pair at the first "=" that follows a tensor's name,
// since a name may hold an "=" too.
func parseRenames(pairs, names []string) (map[string]string, error) {
	newNames := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		old, found := "", false
		for i := 0; i < len(pair) && !found; i++ {
			old, found = pair[:i], pair[i] == '=' && slices.Contains(names, pair[:i])
		}
		if !found {
			old, _, _ = strings.Cut(pair, "=")
			return nil, fmt.Errorf("no tensor to rename is named %q: `ndfs ls` gives the names", old)
		}
		if _, repeated := newNames[old]; repeated {
			return nil, errkind.Invalidf("--rename is given twice for %q", old)
		}
		newNames[old] = pair[len(old)+1:]
	}
	return newNames, nil
}
