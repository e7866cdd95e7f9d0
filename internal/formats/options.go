package formats

import (
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"ndfs/format"
	"ndfs/format/mshadow"
	"ndfs/internal/errkind"
)

const (
	layoutSyntax  = "mshadow:RANK:DTYPE:GENERATION"
	mshadowEnding = ".mshadow"
)

// Options holds what a file cannot say about itself.
type Options struct {
	// Format is the --format flag, or empty. It describes the files that no
	// other format takes, so a tree may mix raw tensors with checkpoints.
	Format string
	// withinTar is set for a member of a tar archive, which is not searched in turn.
	withinTar bool
}

// Validate reports what is wrong with the options.
func (o Options) Validate() error {
	_, err := o.rawParser("")
	return err
}

// rawParser returns how to read the file as a raw tensor, or nil if nothing
// suggests that it is one.
func (o Options) rawParser(name string) (parser, error) {
	switch {
	case o.Format != "":
		layout, err := parseLayout(o.Format)
		if err != nil {
			return nil, fmt.Errorf("--format %q: %w", o.Format, err)
		}
		return layout.Parse, nil
	case strings.EqualFold(path.Ext(name), mshadowEnding):
		return guessLayout, nil
	}
	return nil, nil
}

func parseLayout(text string) (mshadow.Layout, error) {
	fields := strings.Split(text, ":")
	if len(fields) != 4 || fields[0] != "mshadow" {
		return mshadow.Layout{}, errors.New("expected " + layoutSyntax + "; other formats are told by their content")
	}
	rank, rankErr := strconv.Atoi(fields[1])
	generation, generationErr := strconv.Atoi(fields[3])
	if rankErr != nil || generationErr != nil {
		return mshadow.Layout{}, errors.New("expected numbers for RANK and GENERATION in " + layoutSyntax)
	}
	dtype, known := format.DTypeNamed(fields[2])
	if !known {
		return mshadow.Layout{}, fmt.Errorf("expected a type such as float32, found %q", fields[2])
	}
	layout := mshadow.Layout{Rank: rank, DType: dtype, Generation: generation}
	return layout, layout.Validate()
}

func guessLayout(file io.ReaderAt, size int64) (*format.Container, error) {
	container, err := mshadow.Guess(file, size)
	if errkind.IsFormatError(err) {
		err = fmt.Errorf("the file is cut short, or needs --format %s: %w", layoutSyntax, err)
	}
	return container, err
}
