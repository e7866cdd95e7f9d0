package tree

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"ndfs/format"
	"ndfs/internal/catalog"
	"ndfs/internal/export"
	"ndfs/internal/extent"
	"ndfs/internal/view"
)

func (t *tensors) meta(_ context.Context, parent ID, name string) (Node, error) {
	switch {
	case name == indexName:
		return t.indexFile(parent)
	case name == structureName:
		return t.structureFile(parent), nil
	case strings.HasPrefix(name, "as.") || strings.HasPrefix(name, "as@"):
		file, err := t.converted(parent, name)
		if err != nil {
			return nil, impossible(t.container.urlOf(metaName, name), err)
		}
		return file, nil
	}
	return nil, notFound(t.container.urlOf(metaName, name))
}

// convertedFile is as[@TYPE].EXT: the whole container in another format.
type convertedFile struct {
	Attr
	tensors   *tensors
	name, ext string
	// dtype is the type that floating-point tensors are cast to, or empty for no cast.
	dtype string
}

func (t *tensors) converted(parent ID, name string) (*convertedFile, error) {
	stem, ext, _ := strings.Cut(name, ".")
	if offered := export.TreeFormats(); !slices.Contains(offered, ext) {
		slices.Reverse(offered)
		return nil, errors.New("a container is offered as ." + strings.Join(offered, " or .") + ", and `ndfs save` writes other formats")
	}
	_, dtype, casts := strings.Cut(stem, "@")
	if _, known := format.DTypeNamed(dtype); casts && !known {
		return nil, fmt.Errorf("%q is not a type: what follows as@ must be a type, such as bfloat16", dtype)
	}
	if err := CheckSkipped(t.index.Skipped, t.index.Warnings, len(t.index.Tensors), false); err != nil {
		return nil, errors.New(err.Error()) // without its kind, which would make the lookup give EIO
	}
	file := &convertedFile{tensors: t, name: name, ext: ext, dtype: dtype}
	// The size depends only on the lengths of the spans, so no file is opened.
	size, err := catalog.Memo(t.index, name, func() (int64, error) {
		sized, err := file.layout(func(span format.Span) extent.Extent { return extent.Extent{Length: span.Length} })
		return sized.Length, err
	})
	file.Attr = t.attr(parent, name, size)
	return file, err
}

// selection returns the tensors that the file converts.
func (f *convertedFile) selection(locate view.Locator) *Selection {
	s := f.tensors.selectAll(locate)
	s.SkipStrings("a ." + f.ext + " file cannot hold strings")
	return s
}

// source describes the same tensors.
func (f *convertedFile) source() *Description {
	d := f.selection(nil).Describe("")
	if f.dtype != "" {
		for i := range d.Tensors {
			d.Tensors[i].Quantization = nil // the cast gives the real values
		}
	}
	return &d
}

func (f *convertedFile) layout(locate view.Locator) (extent.Extent, error) {
	all := f.selection(locate).Contents()
	if f.dtype != "" {
		var err error
		if all, err = export.CastFloats(all, f.dtype); err != nil {
			return extent.Extent{}, err
		}
	}
	return export.Layout(f.ext, all)
}

func (f *convertedFile) Open(ctx context.Context) (*Handle, error) {
	f.logLosses(ctx)
	reader := f.tensors.index.Open()
	content, err := f.layout(reader.Locate)
	return startReading(reader, content, err)
}

// warnedLosses is how many of a file's losses are warnings. The rest are logged as
// information, so that they neither push errors out of the status nor meet the log's
// limit on warnings.
const warnedLosses = 10

// logLosses logs once for each version of the container, however many jobs open the file.
func (f *convertedFile) logLosses(ctx context.Context) {
	log := f.tensors.container.tree.opts.Log
	if log == nil {
		return
	}
	_, _ = catalog.Memo(f.tensors.index, "logged "+f.name, func() (bool, error) {
		for i, loss := range f.source().Losses() {
			level := slog.LevelWarn
			if i >= warnedLosses {
				level = slog.LevelInfo
			}
			log.Log(ctx, level, loss, "path", f.tensors.container.urlOf(metaName, f.name))
		}
		return true, nil
	})
}
