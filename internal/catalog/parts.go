package catalog

import (
	"context"
	"io"

	"ndfs/remote"
)

// partReader opens its file for each read, since a set's Join reads few of its files.
type partReader struct {
	ctx     context.Context
	catalog *Catalog
	file    remote.Info
}

func (c *Catalog) readerOf(ctx context.Context, file remote.Info) io.ReaderAt {
	return partReader{ctx, c, file}
}

func (r partReader) ReadAt(p []byte, off int64) (int, error) {
	object, err := r.catalog.Open(r.file)
	if err != nil {
		return 0, err
	}
	defer object.Close()
	object.WillNeed(off, int64(len(p)))
	return object.Reader(r.ctx).ReadAt(p, off)
}
