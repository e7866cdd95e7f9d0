package main

import (
	"bytes"
	"context"
	"fmt"
	"image/png"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"ndfs/format"
	"ndfs/internal/browse"
	"ndfs/internal/errkind"
	"ndfs/internal/inspect"
	"ndfs/internal/resolve"
	"ndfs/internal/text"
)

func init() { register(newShowCommand) }

type showFlags struct {
	asJSON  bool
	picture string
}

func newShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show PATH",
		Short: "Describe or draw a tensor, or find a container's bad ones",
		Long: `For a tensor or a view, print its type, shape, minimum, maximum, mean, standard
deviation, counts of NaN and infinity, the position of the first NaN, corner values
and a histogram. For a container, print a row for each tensor, and mark with ! those
that hold a NaN or an infinity. A quantized tensor counts as its real values.

With --png, draw an image, a grid of images or filters, or a heat map, whichever
the tensor's shape suggests. A NaN is magenta, and is enlarged until it can be seen.`,
		Example: `  ndfs show resnet-0000.params
  ndfs show resnet-0000.params/arg:fc_weight@0:10.npy --json
  ndfs show t10k-images-idx3-ubyte.gz --png digits.png`,
		Args: takes("PATH"),
	}
	source, flags := addSourceFlags(cmd.Flags()), new(showFlags)
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&flags.picture, "png", "", "draw the tensor into `FILE`, or with - to standard output")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if cmd.Flags().Changed("png") && flags.picture == "" {
			return errkind.Invalidf("--png needs a file's name, or - for standard output, and was given an empty one")
		}
		if err := refuseTogether(cmd.Flags(), "json", "png", "one prints figures, and the other draws a picture"); err != nil {
			return err
		}
		return source.withResolver(func(r *resolve.Resolver) error { return flags.show(cmd.Context(), r, paths[0]) })
	}
	return cmd
}

func (f *showFlags) show(ctx context.Context, r *resolve.Resolver, path string) error {
	checkpoint, err := resolve.Use(ctx, r, path, func(n browse.Node) (browse.Checkpoint, error) { return n.Open(ctx) })
	if err != nil {
		return err
	}
	defer checkpoint.Close()
	s, err := newShowing(checkpoint)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	defer s.bar.finish()
	switch {
	case f.picture != "" && len(s.tensors) != 1:
		return errkind.Invalidf("--png draws one tensor, and %s has %d: name one, as in %[1]s/NAME.npy", path, len(s.tensors))
	case f.picture != "":
		err = s.draw(ctx, f.picture)
	case isOneTensor(checkpoint.Summary()):
		err = s.describe(ctx, f.asJSON)
	default:
		err = s.survey(ctx, f.asJSON)
		if skipped := len(checkpoint.Summary().Index.Skipped); skipped > 0 {
			report(fmt.Errorf("%s: %d skipped, which `ndfs ls` names", path, skipped))
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// isOneTensor is true for a tensor of a container, and for a file such as a .npy. It
// is false for a list that happens to hold one tensor.
func isOneTensor(s *browse.Summary) bool {
	return !s.Whole || !s.Index.Named && len(s.Index.Tensors) == 1 && s.Index.Tensors[0].Name == format.LoneName
}

// showing is one run of the command.
type showing struct {
	tensors []inspect.Tensor
	bytes   int64
	bar     progress
	style   showStyle
}

func newShowing(checkpoint browse.Checkpoint) (*showing, error) {
	tensors, err := browse.ToInspect(checkpoint)
	if err != nil {
		return nil, err
	}
	s := &showing{tensors: tensors, style: showStyle{colour: term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == ""}}
	for _, t := range tensors {
		s.bytes += t.StoredBytes()
	}
	s.bar = newProgress("reading", s.bytes)
	return s, nil
}

func (s *showing) advance(share float64) { s.bar.add(int64(share * float64(s.bytes))) }

func (s *showing) describe(ctx context.Context, asJSON bool) error {
	report, err := inspect.Describe(ctx, s.tensors[0], s.advance)
	if s.bar.finish(); err != nil {
		return err
	}
	if asJSON {
		return printJSON(report)
	}
	_, err = fmt.Print(s.style.tensor(report))
	return err
}

func (s *showing) survey(ctx context.Context, asJSON bool) error {
	reports, err := inspect.Survey(ctx, s.tensors, s.bar.add)
	if s.bar.finish(); err != nil {
		return err
	}
	if asJSON {
		err = printJSON(map[string][]inspect.Report{"tensors": reports})
	} else {
		_, err = fmt.Print(s.style.container(reports))
	}
	corrupt := 0
	for _, report := range reports {
		if report.Error != "" {
			corrupt++
		}
	}
	if err == nil && corrupt > 0 {
		return fmt.Errorf("%s could not be read", text.Count(corrupt, "tensor"))
	}
	return err
}

func (s *showing) draw(ctx context.Context, file string) error {
	if err := checkPictureFile(file); err != nil {
		return err
	}
	picture, err := inspect.Draw(ctx, s.tensors[0], s.advance)
	if s.bar.finish(); err != nil {
		return err
	}
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, picture.Image); err != nil {
		return err
	}
	if file == "-" {
		fmt.Fprintln(os.Stderr, picture.Caption)
		_, err := encoded.WriteTo(os.Stdout)
		return err
	}
	if err := os.WriteFile(file, encoded.Bytes(), 0o666); err != nil {
		return err
	}
	return printLine("%s: %s", file, picture.Caption)
}

// checkPictureFile keeps a typing mistake from overwriting a checkpoint with a picture.
func checkPictureFile(name string) error {
	if name == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
		return errkind.Invalidf("standard output is a terminal: redirect it, or give --png a file")
	}
	if info, err := os.Stat(name); name == "-" || err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil // writing will tell what is wrong
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := png.DecodeConfig(file); err != nil {
		return fmt.Errorf("%s exists and is not a PNG file: remove it, or choose another name", name)
	}
	return nil
}
