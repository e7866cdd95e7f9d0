package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ndfs/internal/export"
	"ndfs/internal/location"
	"ndfs/remote/retry"
)

func init() { register(newSaveCommand) }

// saveOptions are the flags of save.
type saveOptions struct {
	*sourceFlags
	renames     []string
	concat      string
	list, force bool
}

func newSaveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "save DEST PATH...",
		Short: "Write tensors as one container",
		Long: `Write tensors to a local path, S3 or HDFS: a whole container, or nothing.
DEST ends in .params, .safetensors, .npz, .npy or .mshadow, which picks the format.

A container adds all its tensors, a tensor or view adds itself under its stored
name, and a bare .npy file under its stem. The PATH - is a safetensors stream on
standard input, whose order is kept.`,
		Example: `  ndfs save s3://models/resnet.safetensors resnet-0000.params
  ndfs save head.npz model.pt/fc.weight@0:10@float16.npy --rename fc.weight=w
  ndfs save all.npy --concat all part-0.npy part-1.npy`,
		Args: cobra.MinimumNArgs(2),
	}
	flags := cmd.Flags()
	opts := &saveOptions{sourceFlags: addSourceFlags(flags)}
	flags.StringArrayVar(&opts.renames, "rename", nil, "rename a tensor, as `OLD=NEW` (may be repeated)")
	flags.StringVar(&opts.concat, "concat", "", "join all inputs along the first axis, as one tensor `NAME`")
	flags.BoolVar(&opts.list, "list", false, "drop the names")
	flags.BoolVar(&opts.force, "force", false, "replace DEST if it exists")
	cmd.MarkFlagsMutuallyExclusive("rename", "concat")
	cmd.MarkFlagsMutuallyExclusive("rename", "list")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("concat") && opts.concat == "" {
			return wrongCallf("--concat needs a name")
		}
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		return opts.save(ctx, args[0], args[1:])
	}
	return cmd
}

func (o *saveOptions) save(ctx context.Context, destination string, paths []string) error {
	dest, ext, err := parseDestination(destination)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(o.renames, func(pair string) bool { return !strings.Contains(pair, "=") }); i >= 0 {
		return wrongCallf("--rename takes OLD=NEW, not %q", o.renames[i])
	}
	r, err := o.newResolver()
	if err != nil {
		return err
	}
	defer r.close()
	var inputs saveInputs
	defer inputs.close()
	if err := inputs.open(ctx, r, paths); err != nil {
		return err
	}
	contents, err := o.arrange(inputs.contents)
	if err != nil {
		return err
	}
	file, err := export.Plan(ext, contents)
	if err != nil {
		return err
	}
	err = o.publish(ctx, dest, file, inputs.check)
	if errors.Is(err, fs.ErrExist) && !o.force {
		return fmt.Errorf("%w (--force replaces it)", err)
	}
	return err
}

// parseDestination also returns the ending that picks the format.
func parseDestination(destination string) (location.Location, string, error) {
	dest, err := parseLocation(destination)
	if err != nil {
		return dest, "", err
	}
	ext := strings.ToLower(strings.TrimPrefix(path.Ext(dest.Path), "."))
	if !slices.Contains(export.Formats(), ext) || strings.HasSuffix(destination, "/") {
		return dest, "", wrongCallf("%s: DEST must end in one of .%s", destination, strings.Join(export.Formats(), ", ."))
	}
	return dest, ext, nil
}

func (o *saveOptions) arrange(inputs []export.Contents) (export.Contents, error) {
	all, err := export.Merge(inputs...)
	if err == nil && o.concat != "" {
		all, err = export.Concat(all, o.concat)
	}
	switch {
	case err != nil:
		return all, err
	case o.list:
		return export.List(all), nil
	}
	newNames, err := parseRenames(o.renames, all.Tensors)
	if err != nil {
		return all, err
	}
	return export.Rename(all, newNames)
}

// parseRenames splits each pair at the first "=" that follows a tensor's name,
// since a name may hold one too.
func parseRenames(pairs []string, tensors []export.Tensor) (map[string]string, error) {
	newNames := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		old, _, _ := strings.Cut(pair, "=")
		for i := range len(pair) {
			if pair[i] == '=' && slices.ContainsFunc(tensors, func(t export.Tensor) bool { return t.Name == pair[:i] }) {
				old = pair[:i]
				break
			}
		}
		if _, repeated := newNames[old]; repeated {
			return nil, wrongCallf("--rename is given twice for %q", old)
		}
		newNames[old] = pair[len(old)+1:]
	}
	return newNames, nil
}

// publish writes the file, and commits it if the inputs were sound throughout.
func (o *saveOptions) publish(ctx context.Context, dest location.Location, file export.File, checkInputs func() error) (err error) {
	store, err := dest.Open(ctx, o.store)
	if err != nil {
		return err
	}
	store = retry.Wrap(store, retry.Options{Timeout: o.store.Timeout})
	defer store.Close()
	w, err := store.Create(ctx, dest.Path, file.Size, o.force)
	if err != nil {
		return err
	}
	defer func() {
		if errors.Is(err, context.Canceled) && ctx.Err() != nil {
			err = fmt.Errorf("%s was not saved: %w", dest, context.Cause(ctx))
		}
		err = errors.Join(err, w.Abort())
	}()
	bar := newProgress("saving", file.Size)
	defer bar.finish()
	if err := file.CopyTo(ctx, progressWriter{w, bar}); err != nil {
		return err
	}
	if err := checkInputs(); err != nil {
		return err
	}
	return w.Commit()
}

type progressWriter struct {
	io.Writer
	bar progress
}

func (w progressWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.bar.add(int64(n))
	return n, err
}
