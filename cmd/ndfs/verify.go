package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"ndfs/internal/archive"
	"ndfs/internal/tree"
)

func init() { register(newVerifyCommand) }

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify PATH...",
		Short: "Read everything and check every checksum",
		Long: `Read all of each container, and check its structure and every checksum that its
format has. For a directory, check each container beneath it.`,
		Example: `  ndfs verify resnet-0000.params weights.npz
  ndfs verify s3://models/vision`,
		Args: cobra.MinimumNArgs(1),
	}
	flags := addSourceFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		return flags.eachPath(paths, func(r *resolver, path string) error { return verify(cmd.Context(), r, path) })
	}
	return cmd
}

func verify(ctx context.Context, r *resolver, path string) error {
	found, err := r.resolve(ctx, path)
	if err != nil {
		return err
	}
	found.node = tree.AsContainer(found.node)
	if file, ok := found.node.(tree.File); ok {
		if err := readAll(ctx, file, func(int64) {}); err != nil {
			return err
		}
		_, err := fmt.Printf("%s: ok, %s\n", path, sizeString(file.Stat().Size))
		return err
	}
	containers, sound := 0, make(map[string]bool)
	err = found.walk(ctx, func(t target) error {
		container, ok := t.node.(*tree.Container)
		if !ok {
			return nil
		}
		containers++
		return verifyContainer(ctx, t.path, container, sound)
	})
	if err == nil && containers == 0 {
		return fmt.Errorf("%s holds no container", path)
	}
	return err
}

// verifyContainer adds to the origins of the files found sound.
func verifyContainer(ctx context.Context, path string, container *tree.Container, soundFiles map[string]bool) error {
	files, err := container.Files(ctx)
	if err != nil {
		return err
	}
	if len(files) > 0 && !slices.ContainsFunc(files, func(file tree.File) bool { return !soundFiles[tree.Origin(file)] }) {
		_, err := fmt.Printf("%s: ok, %s checked above\n", printable(path), count(len(files), "file"))
		return err
	}
	bar := newProgress("verifying", bytesOf(files))
	sound, err := container.Verify(ctx, bar.add)
	bar.finish()
	if err != nil {
		return err
	}
	for _, file := range files {
		soundFiles[tree.Origin(file)] = true
	}
	held, checked := count(sound.Tensors, "tensor"), "the format has no checksums"
	if sound.Records > 0 {
		held = count(sound.Records, "record")
	}
	if sound.Checksums > 0 {
		checked = count(sound.Checksums, "checksum")
	}
	_, err = fmt.Printf("%s: ok, %s, %s, %s\n", printable(path), held, sizeString(sound.Bytes), checked)
	return err
}

func bytesOf(files []tree.File) (total int64) {
	for _, file := range files {
		total += file.Stat().Size
	}
	return total
}

func readAll(ctx context.Context, file tree.File, progress func(n int64)) error {
	handle, err := file.Open(ctx)
	if err != nil {
		return err
	}
	defer handle.Close()
	_, err = archive.CRC32(ctx, handle.Extent, progress)
	return err
}
