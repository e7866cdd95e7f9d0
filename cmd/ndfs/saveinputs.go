package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"ndfs"
	"ndfs/format"
	"ndfs/internal/errkind"
	"ndfs/internal/formats"
	"ndfs/internal/glob"
	"ndfs/internal/stores"
	"ndfs/internal/tree"
)

const stdinPath = "-"

// input is an open PATH of save or diff. It stays at one version until its checkpoint is closed.
type input struct {
	path       string
	checkpoint *ndfs.Checkpoint
	info       ndfs.Info
	tensors    []*ndfs.Tensor
	// lone is true for one tensor whose name says little: a PATH into a container, or a file
	// that holds one array and no name.
	lone bool
}

func newInput(name string, checkpoint *ndfs.Checkpoint) (*input, error) {
	in := &input{path: name, checkpoint: checkpoint, info: checkpoint.Info(), tensors: checkpoint.Tensors()}
	in.lone = len(in.tensors) == 1 && (!in.info.Whole || !in.info.Named)
	if in.info.HoldsRecords {
		return nil, errors.Join(fmt.Errorf("%s: %w", name, formats.ErrRecords), checkpoint.Close())
	}
	return in, nil
}

// alignLone returns the tensors of b. If a and b have one each, and either is lone, that takes a's name.
func alignLone(a, b *input) []*ndfs.Tensor {
	if a != b && len(a.tensors) == 1 && len(b.tensors) == 1 && (a.lone || b.lone) {
		return []*ndfs.Tensor{b.tensors[0].Renamed(a.tensors[0].Info().Name)}
	}
	return b.tensors
}

// saveInputs are the PATHs of a save.
type saveInputs []*input

func (inputs *saveInputs) open(ctx context.Context, client *ndfs.Client, paths []string) error {
	if first := slices.Index(paths, stdinPath); first >= 0 && slices.Contains(paths[first+1:], stdinPath) {
		return errkind.Invalidf("the PATH - was given twice, and standard input can be read only once")
	}
	for _, name := range paths {
		checkpoint, err := openInput(ctx, client, name)
		if err != nil {
			return err
		}
		in, err := newInput(name, checkpoint)
		if err != nil {
			return err
		}
		if in.info.Whole && in.info.Format == "npy" && len(in.tensors) == 1 {
			file := path.Base(stores.WithoutQuery(name))
			in.tensors[0], in.info.Named = in.tensors[0].Renamed(strings.TrimSuffix(file, path.Ext(file))), true
		}
		*inputs = append(*inputs, in)
	}
	return nil
}

// pick applies --include and --exclude, and says what the rest lacks. keepStrings is true if
// DEST can hold arrays of strings beside other tensors.
func (inputs saveInputs) pick(o *saveFlags, keepStrings bool) error {
	all := inputs.tensors()
	names := namesOf(all)
	for _, in := range inputs {
		for _, skipped := range in.info.Skipped {
			names = append(names, skipped.Name)
		}
	}
	filter, err := glob.NewFilter(o.include, o.exclude, names)
	if err != nil {
		return err
	}
	for _, in := range inputs {
		in.tensors = slices.DeleteFunc(in.tensors, func(t *ndfs.Tensor) bool { return !filter.Keeps(t.Info().Name) })
		if err := in.reportLosses(filter, o.strict, o.dtype != 0); err != nil {
			return err
		}
		if !keepStrings {
			in.tensors = withoutStrings(in.path, in.tensors)
		}
	}
	if _, err := ndfs.Select(all, o.include, o.exclude); err != nil {
		return err
	}
	for _, pattern := range filter.Unused {
		warn(fmt.Sprintf("--exclude %q matches no tensor", pattern))
	}
	return nil
}

// reportLosses is [ndfs.Checkpoint.CheckSkipped] and Losses for the entries that a filter keeps.
func (in *input) reportLosses(filter *glob.Filter, strict, dequantized bool) error {
	kept := tree.Description{
		Skipped:  slices.DeleteFunc(slices.Clone(in.info.Skipped), func(s format.Skipped) bool { return !filter.KeepsEntry(s.Name) }),
		Warnings: slices.DeleteFunc(slices.Clone(in.info.Warnings), func(w format.Warning) bool { return !filter.KeepsEntry(w.Name) }),
	}
	if err := tree.CheckSkipped(kept.Skipped, kept.Warnings, len(in.tensors), strict); err != nil {
		return fmt.Errorf("%s: %w", in.path, err)
	}
	for _, t := range in.tensors {
		if info := t.Info(); info.Quantization != nil && !dequantized {
			kept.Tensors = append(kept.Tensors, tree.DescribedTensor{Name: info.Name, Quantization: (*tree.Quantization)(info.Quantization)})
		}
	}
	reportLosses(in.path, kept.Losses())
	return nil
}

func (inputs saveInputs) tensors() (all []*ndfs.Tensor) {
	for _, in := range inputs {
		all = append(all, in.tensors...)
	}
	return all
}

// named reports whether any of the tensors has a real name.
func (inputs saveInputs) named() bool {
	return slices.ContainsFunc(inputs, func(in *input) bool { return in.info.Named })
}

func namesOf(tensors []*ndfs.Tensor) []string {
	names := make([]string, len(tensors))
	for i, t := range tensors {
		names[i] = t.Info().Name
	}
	return names
}

func withoutStrings(path string, tensors []*ndfs.Tensor) []*ndfs.Tensor {
	if !slices.ContainsFunc(tensors, func(t *ndfs.Tensor) bool { return !holdsStrings(t) }) {
		return tensors // the format will refuse them
	}
	return slices.DeleteFunc(tensors, func(t *ndfs.Tensor) bool {
		if holdsStrings(t) {
			report(fmt.Errorf("%s: leaving out %q: only an .npz file can hold strings beside other tensors", path, t.Info().Name))
		}
		return holdsStrings(t)
	})
}

// withoutRepeatedStrings leaves out each array of strings whose name another tensor has. Files
// that are merged often have the same labels, and those must not stop the save.
func withoutRepeatedStrings(tensors []*ndfs.Tensor) []*ndfs.Tensor {
	taken := make(map[string]bool)
	for _, t := range tensors {
		if !holdsStrings(t) {
			taken[t.Info().Name] = true
		}
	}
	return slices.DeleteFunc(tensors, func(t *ndfs.Tensor) bool {
		name := t.Info().Name
		repeated := holdsStrings(t) && taken[name]
		if taken[name] = true; repeated {
			report(fmt.Errorf("leaving out an array of strings named %q: another input has that name", name))
		}
		return repeated
	})
}

func holdsStrings(t *ndfs.Tensor) bool { return t.Info().DType.Kind() == format.KindString }

func openInput(ctx context.Context, client *ndfs.Client, name string) (*ndfs.Checkpoint, error) {
	if name != stdinPath {
		return client.Open(ctx, name)
	}
	if term.IsTerminal(unix.Stdin) {
		return nil, errkind.Invalidf("the PATH - takes a safetensors stream, and standard input is a terminal")
	}
	_, _ = unix.FcntlInt(uintptr(unix.Stdin), unix.F_SETPIPE_SZ, 1<<20) // fewer wake-ups, if it is a pipe
	checkpoint, err := ndfs.ReadStream(interruptibleStdin{ctx})
	if err != nil {
		return nil, fmt.Errorf("standard input: %w", err)
	}
	return checkpoint, nil
}

// metadata merges the given pairs with that of all inputs. If two have the same key, the first one wins.
func (inputs saveInputs) metadata(given keyValues) (json.RawMessage, error) {
	merged := make(map[string]json.RawMessage)
	for _, in := range slices.Backward(inputs) {
		if len(in.info.Metadata) > 0 {
			if err := json.Unmarshal(in.info.Metadata, &merged); err != nil {
				return nil, fmt.Errorf("metadata: %w", err)
			}
		}
	}
	for key, value := range given {
		merged[key], _ = json.Marshal(value) // a string cannot fail
	}
	return json.Marshal(merged)
}

func (inputs saveInputs) close() {
	for _, in := range inputs {
		_ = in.checkpoint.Close() // it was only read
	}
}

// interruptibleStdin lets a signal end a save while the sender is silent. It polls,
// because a deadline needs a non-blocking descriptor, and other processes share this one.
type interruptibleStdin struct{ ctx context.Context }

func (in interruptibleStdin) Read(p []byte) (int, error) {
	const pollMillis = 50
	for in.ctx.Err() == nil {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(unix.Stdin), Events: unix.POLLIN}}, pollMillis)
		if ready > 0 || err != nil && !errors.Is(err, unix.EINTR) {
			return os.Stdin.Read(p)
		}
	}
	return 0, context.Cause(in.ctx)
}
