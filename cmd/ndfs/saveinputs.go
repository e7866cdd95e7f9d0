package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"ndfs"
	"ndfs/format"
	"ndfs/internal/errkind"
	"ndfs/internal/formats"
)

const stdinPath = "-"

// saveInputs are the PATHs of a save. Each stays at one version until close.
type saveInputs struct {
	strict bool
	// keepStrings is true if DEST can hold arrays of strings beside other tensors.
	keepStrings bool
	checkpoints []*ndfs.Checkpoint
	tensors     []*ndfs.Tensor
	// named is true if any of the tensors has a real name.
	named bool
}

func (in *saveInputs) open(ctx context.Context, client *ndfs.Client, paths []string) error {
	if first := slices.Index(paths, stdinPath); first >= 0 && slices.Contains(paths[first+1:], stdinPath) {
		return errkind.Invalidf("the PATH - was given twice, and standard input can be read only once")
	}
	for _, name := range paths {
		checkpoint, err := openInput(ctx, client, name)
		if err != nil {
			return err
		}
		in.checkpoints = append(in.checkpoints, checkpoint)
		info, tensors := checkpoint.Info(), checkpoint.Tensors()
		if info.HoldsRecords {
			return fmt.Errorf("%s: %w", name, formats.ErrRecords)
		}
		if err := checkpoint.CheckSkipped(in.strict); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		reportLosses(name, checkpoint.Losses())
		if !in.keepStrings {
			tensors = withoutStrings(name, tensors)
		}
		if info.Whole && info.Format == "npy" && len(tensors) == 1 {
			file := path.Base(name)
			tensors[0], info.Named = tensors[0].Renamed(strings.TrimSuffix(file, path.Ext(file))), true
		}
		in.tensors, in.named = append(in.tensors, tensors...), in.named || info.Named
	}
	return nil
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

// dropRepeatedStrings leaves out each array of strings whose name another tensor has. Files
// that are merged often have the same labels, and those must not stop the save.
func (in *saveInputs) dropRepeatedStrings() {
	taken := make(map[string]bool)
	for _, t := range in.tensors {
		if !holdsStrings(t) {
			taken[t.Info().Name] = true
		}
	}
	in.tensors = slices.DeleteFunc(in.tensors, func(t *ndfs.Tensor) bool {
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

// names returns what --rename calls the tensors. Lists make one longer list, so
// their tensors are numbered again.
func (in *saveInputs) names() []string {
	names := make([]string, len(in.tensors))
	for i, t := range in.tensors {
		names[i] = t.Info().Name
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(names))); !in.named && len(distinct) < len(names) {
		for i := range names {
			names[i] = strconv.Itoa(i)
		}
	}
	return names
}

// metadata merges that of all inputs. If two have the same key, the first one wins.
func (in *saveInputs) metadata() (json.RawMessage, error) {
	merged := make(map[string]json.RawMessage)
	for _, checkpoint := range slices.Backward(in.checkpoints) {
		if metadata := checkpoint.Info().Metadata; len(metadata) > 0 {
			if err := json.Unmarshal(metadata, &merged); err != nil {
				return nil, fmt.Errorf("metadata: %w", err)
			}
		}
	}
	return json.Marshal(merged)
}

func (in *saveInputs) close() {
	for _, checkpoint := range in.checkpoints {
		_ = checkpoint.Close() // it was only read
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
