package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"ndfs"
	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/errkind"
	"ndfs/internal/export"
	"ndfs/internal/glob"
	"ndfs/internal/nested"
	"ndfs/internal/resolve"
	"ndfs/internal/text"
)

func init() { register(newSaveCommand) }

// saveFlags are the flags of save.
type saveFlags struct {
	include, exclude, renames []string
	concat, prefix            string
	dtype                     floatType
	metadata                  keyValues
	maxShardSize              byteSize
	list, mean, force, strict bool
}

func newSaveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "save DEST PATH...",
		Short: "Write tensors as one container",
		Long: `Write tensors to local disk, S3 or HDFS: a whole container, or nothing.
The ending of DEST picks the format: ` + text.Alternatives(export.Formats()) + `.

A container adds all its tensors, a tensor or view adds itself under its stored
name, and a bare .npy file under its stem. A folder stands for its checkpoint. The
PATH - is a safetensors stream on standard input, whose order is kept.

Every flag takes the names that ndfs ls shows. In a GLOB, * matches dots too.

Each entry that is left out is named on standard error. An input of which no tensor
can be read is an error.`,
		SuggestFor: []string{"convert", "export", "merge", "average", "shard"},
		Example: `  ndfs save s3://models/resnet.safetensors resnet-0000.params
  ndfs save head.npz model.pt/fc.weight@0:10@float16.npy --rename fc.weight=w
  ndfs save all.npy --concat all part-0.npy part-1.npy
  ndfs save out/model.safetensors last.ckpt --include 'model.*' --strip-prefix model.
  ndfs save out/model.safetensors step-*.pt --mean --dtype bfloat16 --max-shard-size 5G`,
		Args: takes("DEST", "PATH..."),
	}
	flags := cmd.Flags()
	source, opts := addSourceFlags(flags), &saveFlags{metadata: make(keyValues)}
	flags.StringArrayVar(&opts.include, "include", nil, "take only the tensors that match `GLOB` (may be repeated)")
	flags.StringArrayVar(&opts.exclude, "exclude", nil, "leave out the tensors that match `GLOB` (may be repeated)")
	flags.StringVar(&opts.prefix, "strip-prefix", "", "remove `PREFIX` from the names that have it")
	flags.StringArrayVar(&opts.renames, "rename", nil, "rename a tensor, as `OLD=NEW` (may be repeated)")
	flags.Var(&opts.dtype, "dtype", "cast floating-point and quantized tensors to `TYPE`")
	flags.BoolVar(&opts.mean, "mean", false, "average the inputs, which have the same names and shapes")
	flags.StringVar(&opts.concat, "concat", "", "join all inputs along the first axis, as one tensor `NAME`")
	flags.BoolVar(&opts.list, "list", false, "drop the names")
	flags.Var(opts.metadata, "metadata", "set `KEY=VALUE` in the metadata (may be repeated)")
	flags.Var(&opts.maxShardSize, "max-shard-size", "write shards of at most `SIZE`, such as 5G, and an index")
	flags.BoolVar(&opts.force, "force", false, "replace DEST if it exists")
	flags.BoolVar(&opts.strict, "strict", false, "fail if an input has a tensor that ndfs cannot read")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("concat") && opts.concat == "" {
			return errkind.Invalidf("--concat needs a name for the joined tensor, and was given an empty one")
		}
		if err := cmp.Or(
			refuseTogether(flags, "rename", "concat", "--concat gives the one tensor its name"),
			refuseTogether(flags, "rename", "list", "--list drops all names"),
			refuseTogether(flags, "strip-prefix", "concat", "--concat gives the one tensor its name"),
			refuseTogether(flags, "strip-prefix", "list", "--list drops all names"),
			refuseTogether(flags, "mean", "concat", "the inputs are either averaged or joined"),
		); err != nil {
			return err
		}
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		return source.withClient(func(client *ndfs.Client) error { return opts.save(ctx, client, args[0], args[1:]) })
	}
	return cmd
}

// check finds what is wrong with the call itself, since opening the inputs may take long.
func (o *saveFlags) check(ending string, paths []string) error {
	if i := slices.IndexFunc(o.renames, func(pair string) bool { return !strings.Contains(pair, "=") }); i >= 0 {
		return errkind.Invalidf("--rename takes OLD=NEW, not %q", o.renames[i])
	}
	switch {
	case len(o.metadata) > 0 && ending != "safetensors":
		return errkind.Invalidf("--metadata needs a DEST that ends in .safetensors: a .%s file has no room for it", ending)
	case o.maxShardSize > 0 && ending != "safetensors":
		return errkind.Invalidf("--max-shard-size needs a DEST that ends in .safetensors, not .%s", ending)
	case o.mean && slices.Contains(paths, stdinPath):
		return errkind.Invalidf("--mean cannot take the PATH -, which can be read only once and in order")
	}
	if _, err := glob.NewFilter(o.include, o.exclude, nil); err != nil {
		return errkind.Invalidf("%w", err)
	}
	return nil
}

func (o *saveFlags) save(ctx context.Context, client *ndfs.Client, dest string, paths []string) error {
	at, err := resolve.Destination(dest)
	if err == nil {
		err = o.check(at.Ending, paths)
	}
	if err != nil {
		return err
	}
	var inputs saveInputs
	defer func() { inputs.close() }()
	if err := inputs.open(ctx, client, paths); err != nil {
		return err
	}
	keepStrings := at.Ending == "npz" && o.concat == ""
	if err := inputs.pick(o, keepStrings); err != nil {
		return err
	}
	metadata, err := inputs.metadata(o.metadata)
	if err != nil {
		return err
	}
	tensors, err := o.combine(ctx, inputs)
	if err != nil {
		return err
	}
	if keepStrings && inputs.named() && !o.list {
		tensors = withoutRepeatedStrings(tensors)
	}
	if tensors, err = o.arrange(tensors, inputs.named()); err != nil {
		return err
	}
	var bar progress
	err = client.Save(ctx, dest, tensors, ndfs.SaveOptions{
		Replace: o.force, Metadata: metadata, Unnamed: o.list, MaxShardBytes: int64(o.maxShardSize), Warn: warn,
		Start:    func(total int64) { bar = newProgress("saving", total) },
		Progress: func(bytes int64) { bar.add(bytes) },
	})
	if bar.finish(); errors.Is(err, fs.ErrExist) && !o.force {
		return fmt.Errorf("%w (--force replaces it)", err)
	}
	return err
}

func warn(line string) { report(errors.New(line)) }

// combine applies --mean and --dtype.
func (o *saveFlags) combine(ctx context.Context, inputs saveInputs) ([]*ndfs.Tensor, error) {
	dtype := format.DType(o.dtype)
	switch {
	case o.mean:
		var checkpoints [][]*ndfs.Tensor
		for _, in := range inputs {
			checkpoints = append(checkpoints, alignLone(inputs[0], in))
		}
		return ndfs.Mean(ctx, checkpoints, ndfs.MeanOptions{DType: dtype, Warn: warn})
	case dtype != format.Invalid:
		return ndfs.CastFloats(inputs.tensors(), dtype)
	}
	return inputs.tensors(), nil
}

// arrange applies --concat, or --strip-prefix and --rename, of which --rename wins.
func (o *saveFlags) arrange(tensors []*ndfs.Tensor, named bool) (_ []*ndfs.Tensor, err error) {
	if o.concat != "" {
		joined, err := ndfs.Concat(o.concat, tensors...)
		return []*ndfs.Tensor{joined}, err
	}
	names := namesOf(tensors)
	if o.prefix != "" {
		if tensors, err = ndfs.StripPrefix(tensors, o.prefix); err != nil {
			return nil, err
		}
	}
	if len(o.renames) == 0 {
		return tensors, nil
	}
	// Lists make one longer list, so their tensors are numbered again.
	renumber := !named && len(slices.Compact(slices.Sorted(slices.Values(names)))) < len(names)
	for i := 0; renumber && i < len(names); i++ {
		names[i] = strconv.Itoa(i)
		tensors[i] = tensors[i].Renamed(names[i])
	}
	newNames, err := parseRenames(o.renames, names)
	for i, name := range names {
		if newName, ok := newNames[name]; ok {
			tensors[i] = tensors[i].Renamed(newName)
		}
	}
	return tensors, err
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

// floatType is a flag that names a type to cast to.
type floatType format.DType

func (t *floatType) Set(name string) error {
	dtype, _ := format.DTypeNamed(strings.TrimPrefix(strings.ToLower(name), "torch."))
	if _, err := cast.Between(format.Float32, dtype); err != nil {
		return errors.New("expected float16, bfloat16, float32 or float64")
	}
	*t = floatType(dtype)
	return nil
}

func (t *floatType) String() string {
	if format.DType(*t) == format.Invalid {
		return ""
	}
	return format.DType(*t).String()
}

func (*floatType) Type() string { return "type" }

// keyValues is a flag that collects KEY=VALUE. Unlike pflag's own, it takes commas for text.
type keyValues map[string]string

func (m keyValues) Set(pair string) error {
	key, value, ok := strings.Cut(pair, "=")
	switch _, repeated := m[key]; {
	case !ok || key == "" || !utf8.ValidString(pair):
		return errors.New("expected KEY=VALUE, in UTF-8")
	case repeated:
		return errors.New("that key already has a value")
	case nested.IsKey(key):
		return errors.New("that key is for ndfs itself")
	}
	m[key] = value
	return nil
}

func (keyValues) String() string { return "" }
func (keyValues) Type() string   { return "pair" }
