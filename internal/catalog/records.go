package catalog

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync/atomic"

	"ndfs/format"
	"ndfs/format/recordio"
	"ndfs/internal/extent"
	"ndfs/internal/memo"
	"ndfs/internal/objects"
	"ndfs/internal/readahead"
	"ndfs/remote"
)

const (
	// recordBytes estimates the memory for one record in an index.
	recordBytes = 32
	// Records are small, so for prefetching, this many opens of records count as one
	// open of a tensor.
	recordsPerTensor = 64
)

// Records is the index of one version of a RecordIO file and its .idx file. The
// embedded Index lists those files, and has no tensors.
type Records struct {
	*Index
	Keys *recordio.Index

	// ahead is one read-ahead window for all the records. Each record is opened as a
	// separate file, so the window of one open file cannot see a sequential pass.
	ahead *readahead.Window
	opens atomic.Int64
}

// Records returns the index of the current version of a RecordIO file.
func (c *Catalog) Records(ctx context.Context, name string) (*Records, error) {
	return RetryIfReplaced(func() (*Records, error) {
		files, err := c.recordFiles(ctx, name)
		if err != nil {
			return nil, err
		}
		version, _ := versionOf(files)
		return memo.Get(ctx, c.records, objects.Key(files[0])+"records "+version, func(ctx context.Context) (*Records, int64, error) {
			r := new(Records)
			r.Index, _ = c.newIndex(&format.Container{Format: "recordio", Named: len(files) > 1}, files)
			r.ahead = readahead.NewWindow(extent.Computed(files[0].Size, nil, r.announce))
			if err := r.withFile(ctx, func(file io.ReaderAt) error { return r.readKeys(ctx, file) }); err != nil {
				return nil, 0, err
			}
			return r, int64(r.Keys.Len()) * recordBytes, nil
		})
	})
}

// recordFiles returns the file, and then its .idx if it has one.
func (c *Catalog) recordFiles(ctx context.Context, name string) ([]remote.Info, error) {
	file, err := c.StatFile(ctx, name)
	if err != nil {
		return nil, err
	}
	ending := path.Ext(name)
	endings := []string{".idx"}
	if ending != strings.ToLower(ending) {
		endings = append(endings, ".IDX")
	}
	for _, idxEnding := range endings {
		idx, err := c.StatFile(ctx, strings.TrimSuffix(name, ending)+idxEnding)
		if err == nil && idx.Path != name {
			return []remote.Info{file, idx}, nil
		}
		// An .idx may exist but be unreadable. Without it the records would be named by
		// position and not by key, so fail instead of giving wrong names.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return []remote.Info{file}, nil
}

func (r *Records) readKeys(ctx context.Context, file io.ReaderAt) (err error) {
	if len(r.Files) == 1 {
		r.Keys, err = recordio.Scan(file, r.Files[0].Size)
		return err
	}
	idx, err := r.catalog.Open(r.Files[1])
	if err != nil {
		return err
	}
	defer idx.Close()
	idx.WillNeed(0, idx.Length)
	r.Keys, err = recordio.ReadIndex(io.NewSectionReader(idx.Reader(ctx), 0, idx.Length), file, r.Files[0].Size)
	return err
}

// withFile opens the RecordIO file and calls use. The reader is valid only during that
// call.
func (r *Records) withFile(ctx context.Context, use func(file io.ReaderAt) error) error {
	object, err := r.catalog.Open(r.Files[0])
	if err != nil {
		return err
	}
	defer object.Close()
	return r.catalog.withFileName(r.Files[0], use(object.HeaderReader(ctx)))
}

// Record returns the spans of the record at a position. image is nil unless the record
// has an image header.
func (r *Records) Record(ctx context.Context, position int) (record recordio.Record, image *recordio.Image, err error) {
	err = r.withFile(ctx, func(file io.ReaderAt) error {
		if record, err = r.Keys.Record(file, position); err != nil {
			return err
		}
		found, ok, err := record.Image(file)
		if ok {
			image = &found
		}
		return err
	})
	return record, image, err
}

// NoteOpen notes that a program has opened a record. When the opens look like a pass
// over the data set, in order or shuffled, it prefetches other records.
func (r *Records) NoteOpen(position int, size int64) {
	if r.catalog.Local() {
		return
	}
	r.ahead.Observe(r.Keys.Offset(position), size)
	if opens := r.opens.Add(1); opens%recordsPerTensor == 0 {
		r.history().Open(readahead.Range{Offset: r.Keys.Offset(position), Length: size})
	}
}

// announce starts to prefetch a range of the RecordIO file. It ignores errors, because
// a later read will report them.
func (r *Records) announce(off, n int64) {
	if object, err := r.catalog.Open(r.Files[0]); err == nil {
		object.WillNeed(off, n)
		object.Close()
	}
}

// EachLabels calls use with the labels of each record in [from, to) that has an image
// header. file must read the RecordIO file.
func (r *Records) EachLabels(ctx context.Context, file io.ReaderAt, from, to int, use func(position int, labels recordio.Record, file io.ReaderAt) error) error {
	return r.catalog.withFileName(r.Files[0], r.Keys.Walk(file, from, to, func(position int, record recordio.Record, file io.ReaderAt) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		image, ok, err := record.Image(file)
		if !ok {
			return err
		}
		return use(position, image.Labels, file)
	}))
}

// LongestLabels returns the largest size, in bytes, of any record's labels. The first
// call reads the start of every record, and the result is cached.
func (r *Records) LongestLabels(ctx context.Context) (int64, error) {
	return memo.Get(ctx, r.catalog.results, objects.Key(r.Files[0])+"labels "+r.Version, func(ctx context.Context) (longest, _ int64, err error) {
		longest, err = r.measureLabels(ctx)
		return longest, 0, err
	})
}

func (r *Records) measureLabels(ctx context.Context) (longest int64, err error) {
	object, err := r.catalog.Open(r.Files[0])
	if err != nil {
		return 0, err
	}
	defer object.Close()
	err = r.EachLabels(ctx, object.HeaderReader(ctx), 0, r.Keys.Len(), func(_ int, labels recordio.Record, _ io.ReaderAt) error {
		longest = max(longest, labels.Size())
		return nil
	})
	return longest, err
}

// CheckRecords returns an error for the first record that is not at the offset that
// the .idx gives.
func (r *Records) CheckRecords(ctx context.Context) error {
	_, err := r.measureLabels(ctx)
	return err
}
