package tree

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"ndfs/format/recordio"
	"ndfs/internal/catalog"
	"ndfs/internal/extent"
	"ndfs/internal/view"
	"ndfs/remote"
)

// The endings of a record's files. Only the first is listed.
const (
	recordEnding  = ".bin"
	pictureEnding = ".img"
	labelEnding   = ".label.npy"
)

// records is the contents of a RecordIO file. A file may have millions of records, so
// this type adds no memory per record to the catalog's index, and a listing reads no
// record.
type records struct {
	container *Container
	index     *catalog.Records
}

func (c *Container) records(ctx context.Context) (contents, error) {
	index, err := c.tree.catalog.Records(ctx, c.path)
	if err != nil {
		return nil, err
	}
	return &records{c, index}, nil
}

func (r *records) files() []remote.Info { return r.index.Files }

func (r *records) list() Listing {
	return Listing{r.index.Keys.Len(), func(position int) Entry { return Entry{Name: r.stem(position) + recordEnding} }}
}

// stem returns the name of a record's files, without the ending.
func (r *records) stem(position int) string {
	stem := escape(r.index.Keys.Key(position))
	if r.index.Keys.Superseded(position) || len(stem) > maxStemBytes {
		return numbered(stem, position)
	}
	return stem
}

// find returns the position of the record with that stem. It accepts only the exact
// spelling that stem returns, so that a record has only one stem.
func (r *records) find(stem string) (position int, found bool) {
	if _, digits, isNumbered := strings.Cut(stem, "~"); isNumbered {
		position, err := strconv.Atoi(digits)
		return position, err == nil && position >= 0 && position < r.index.Keys.Len() && r.stem(position) == stem
	}
	key, _ := url.PathUnescape(stem)
	position, found = r.index.Keys.Find(key)
	return position, found && r.stem(position) == stem
}

func (r *records) lookup(ctx context.Context, name string) (Node, error) {
	for _, ending := range []string{recordEnding, pictureEnding, labelEnding} {
		if stem, ok := strings.CutSuffix(name, ending); ok {
			if position, ok := r.find(stem); ok {
				return r.recordFile(ctx, name, position, ending)
			}
		}
	}
	return nil, notFound(r.container.urlOf(name))
}

func (r *records) recordFile(ctx context.Context, name string, position int, ending string) (Node, error) {
	whole, image, err := r.index.Record(ctx, position)
	var header []byte
	part := whole
	switch {
	case err != nil:
		return nil, unreadable(err)
	case ending == recordEnding:
	case image == nil:
		return nil, impossible(r.container.urlOf(name), errors.New("the record has no image header"))
	case ending == pictureEnding:
		part = image.Picture
	default:
		part = image.Labels
		header = view.NpyHeader(labelType, part.Size()/labelBytes)
	}
	return r.file(r.container.ID, name, header, part.Size(), func(locate view.Locator) extent.Extent {
		r.index.NoteOpen(position, whole.Size())
		return joinSpans(part, locate)
	}), nil
}

func joinSpans(spans recordio.Record, locate view.Locator) extent.Extent {
	parts := make([]extent.Extent, len(spans))
	for i, span := range spans {
		parts[i] = locate(span)
	}
	return extent.Join(parts...)
}

// recordsFile is a generated header, followed by a body that comes from a RecordIO
// file or its index.
type recordsFile struct {
	Attr
	index  *catalog.Records
	header []byte
	body   func(view.Locator) extent.Extent
}

func (r *records) file(parent ID, name string, header []byte, bodySize int64, body func(view.Locator) extent.Extent) *recordsFile {
	attr := Attr{ID: parent.Child(name, r.index.Version), Size: int64(len(header)) + bodySize, ModTime: r.index.ModTime}
	return &recordsFile{attr, r.index, header, body}
}

func (f *recordsFile) Open(context.Context) (*Handle, error) {
	reader := f.index.Open()
	return startReading(reader, extent.Join(extent.Bytes(f.header), f.body(reader.Locate)), nil)
}

func (r *records) describe() Description {
	d := newDescription(r.index.Format)
	d.Named, d.Records = r.index.Named, new(r.index.Keys.Len())
	return d
}

func (r *records) meta(ctx context.Context, parent ID, name string) (Node, error) {
	switch name {
	case indexName:
		text, err := r.describe().JSON()
		return r.file(parent, name, text, 0, func(view.Locator) extent.Extent { return extent.Extent{} }), err
	case keysName:
		return r.keysFile(parent), nil
	case labelsName:
		return r.labelsFile(ctx, parent)
	}
	return nil, notFound(r.container.urlOf(metaName, name))
}

func (r *records) verify(ctx context.Context, progress func(n int64)) error {
	if err := r.index.Verify(ctx, progress); err != nil {
		return err
	}
	return r.index.CheckRecords(ctx)
}
