package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"ndfs"
	"ndfs/format"
	"ndfs/internal/formats"
	"ndfs/internal/text"
)

func init() { register(newVerifyCommand) }

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify PATH...",
		Short: "Read everything and check every checksum",
		Long: `Read all of each container, and check its structure and every checksum that its
format has. For a directory, check each container beneath it, and each checkpoint
that a mount shows as a file, such as *.onnx or *.pth.tar.`,
		Example: `  ndfs verify resnet-0000.params weights.npz
  ndfs verify s3://models/vision`,
		SuggestFor: []string{"check"},
		Args:       takes("PATH..."),
	}
	flags := addSourceFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, paths []string) error { return flags.eachPath(cmd.Context(), paths, verify) }
	return cmd
}

func verify(ctx context.Context, client *ndfs.Client, path string) error {
	entry, err := client.Stat(ctx, path)
	if err != nil {
		return err
	}
	if entry.Kind == ndfs.KindFile {
		return verifyFile(ctx, client, path)
	}
	v := verifier{client: client, sound: make(map[string]bool)}
	if err = v.visit(ctx, entry); err == nil && v.containers == 0 {
		return fmt.Errorf("%s holds no container: name a file that has another ending, or add its pattern with --containers", path)
	}
	return err
}

// verifyFile reads a file that lies inside a container.
func verifyFile(ctx context.Context, client *ndfs.Client, path string) error {
	file, err := client.OpenFile(ctx, path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err = file.WriteTo(io.Discard); err == nil {
		err = printLine("%s: ok, %s", path, text.Size(file.Size()))
	}
	return err
}

// verifier checks the containers at or beneath one PATH.
type verifier struct {
	client     *ndfs.Client
	containers int
	// sound has the URL of each file that has passed, so that a set of shards does
	// not read them again.
	sound map[string]bool
}

func (v *verifier) visit(ctx context.Context, entry ndfs.Entry) error {
	switch entry.Kind {
	case ndfs.KindContainer:
		v.containers++
		return v.verifyContainer(ctx, entry.Path)
	case ndfs.KindDirectory:
		return v.verifyDirectory(ctx, entry.Path)
	case ndfs.KindFile:
		if formats.HasFileEnding(entry.Name) {
			return v.verifyPlain(ctx, entry.Path)
		}
	}
	return entry.Err
}

func (v *verifier) verifyDirectory(ctx context.Context, path string) error {
	children, err := v.client.ReadDir(ctx, path)
	if err != nil {
		return err
	}
	names := make([]string, len(children))
	for i, child := range children {
		names[i] = child.Name
	}
	if err := formats.CheckFinished(names); err != nil {
		children = append(children, ndfs.Entry{Kind: ndfs.KindUnreadable, Err: fmt.Errorf("%s: %w", path, err)})
	}
	return forEach(children, func(child ndfs.Entry) error { return v.visit(ctx, child) })
}

// verifyPlain checks a checkpoint that a tree shows as a file. Nobody asked for it by
// name, so one that ndfs does not support is no failure.
func (v *verifier) verifyPlain(ctx context.Context, path string) error {
	err := v.verifyContainer(ctx, path)
	if errors.Is(err, format.ErrUnsupported) {
		report(fmt.Errorf("not checked: %w", err))
		return nil
	}
	v.containers++
	return err
}

func (v *verifier) verifyContainer(ctx context.Context, path string) error {
	checkpoint, err := v.client.Open(ctx, path)
	if err != nil {
		return err
	}
	defer checkpoint.Close()
	info := checkpoint.Info()
	total, allChecked := int64(0), len(info.Files) > 0
	for _, file := range info.Files {
		total, allChecked = total+file.Size, allChecked && v.sound[file.URL]
	}
	if allChecked {
		return printLine("%s: ok, %s checked above", path, text.Count(len(info.Files), "file"))
	}
	bar := newProgress("verifying", total)
	err = checkpoint.Verify(ctx, bar.add)
	if bar.finish(); err != nil {
		return err
	}
	for _, file := range info.Files {
		v.sound[file.URL] = true
	}
	held, checked := text.Count(len(checkpoint.Tensors()), "tensor"), "the format has no checksums"
	if info.Records > 0 {
		held = text.Count(info.Records, "record")
	}
	if info.Checksums > 0 {
		checked = text.Count(info.Checksums, "checksum")
	}
	if len(info.Skipped) > 0 {
		checked += fmt.Sprintf(", %d skipped, which `ndfs ls` names", len(info.Skipped))
	}
	if len(info.Warnings) > 0 {
		checked += fmt.Sprintf(", %s, which `ndfs ls` shows", text.Count(len(info.Warnings), "warning"))
	}
	return printLine("%s: ok, %s, %s, %s", path, held, text.Size(total), checked)
}
