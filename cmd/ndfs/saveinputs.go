package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"ndfs/internal/export"
	"ndfs/internal/tree"
)

const stdinPath = "-"

// saveInputs are the PATHs of a save, each held at one version until close.
type saveInputs struct {
	contents   []export.Contents
	selections []*tree.Selection
	stream     *export.Stream
}

func (in *saveInputs) open(ctx context.Context, r *resolver, paths []string) error {
	if first := slices.Index(paths, stdinPath); first >= 0 && slices.Contains(paths[first+1:], stdinPath) {
		return wrongCallf("standard input can be read only once")
	}
	for _, name := range paths {
		var err error
		if name == stdinPath {
			err = in.addStdin(ctx)
		} else {
			err = in.addPath(ctx, r, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (in *saveInputs) addPath(ctx context.Context, r *resolver, name string) error {
	found, err := r.resolve(ctx, name)
	if err != nil {
		return err
	}
	selection, err := found.selectTensors(ctx)
	if err != nil {
		return err
	}
	in.selections = append(in.selections, selection)
	for _, skipped := range selection.Skipped {
		report(fmt.Errorf("%s: leaving out %q: %s", name, skipped.Name, printable(skipped.Reason)))
	}
	contents := selection.Contents()
	if selection.Whole && selection.Format == "npy" && len(contents.Tensors) == 1 {
		file := path.Base(name)
		contents.Tensors[0].Name, contents.Named = strings.TrimSuffix(file, path.Ext(file)), true
	}
	in.contents = append(in.contents, contents)
	return nil
}

func (in *saveInputs) addStdin(ctx context.Context) (err error) {
	if term.IsTerminal(unix.Stdin) {
		return wrongCallf("the PATH - takes a safetensors stream, and standard input is a terminal")
	}
	_, _ = unix.FcntlInt(uintptr(unix.Stdin), unix.F_SETPIPE_SZ, 1<<20) // fewer wake-ups, if it is a pipe
	if in.stream, err = export.ReadStream(interruptibleStdin{ctx}); err != nil {
		return fmt.Errorf("standard input: %w", err)
	}
	in.contents = append(in.contents, in.stream.Contents)
	return nil
}

// check confirms, once all is read, that no input changed or goes on.
func (in *saveInputs) check() error {
	for _, selection := range in.selections {
		if err := selection.Check(); err != nil {
			return err
		}
	}
	if in.stream == nil {
		return nil
	}
	return in.stream.CheckEnd()
}

func (in *saveInputs) close() {
	for _, selection := range in.selections {
		selection.Close()
	}
}

// interruptibleStdin lets a save tidy up while its sender is silent. A deadline
// would need the descriptor, which other processes share, to be non-blocking.
type interruptibleStdin struct{ ctx context.Context }

func (in interruptibleStdin) Read(p []byte) (int, error) {
	const patienceMillis = 50
	for in.ctx.Err() == nil {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(unix.Stdin), Events: unix.POLLIN}}, patienceMillis)
		if ready > 0 || err != nil && !errors.Is(err, unix.EINTR) {
			return os.Stdin.Read(p)
		}
	}
	return 0, context.Cause(in.ctx)
}
