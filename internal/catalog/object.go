package catalog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"ndfs/internal/cache"
	"ndfs/internal/extent"
	"ndfs/mmapio"
	"ndfs/remote"
	"ndfs/remote/local"
)

// Object is the bytes of one version of a file. Reading gives those bytes, or
// remote.ErrChanged.
type Object struct {
	extent.Extent
	pool  *pool
	entry *pooled
}

// Open makes no request of a remote store. The caller closes the object.
func (c *Catalog) Open(file remote.Info) (*Object, error) {
	return c.openSource(keyOf(file), file.Size, func() (source, error) {
		if c.Local() {
			return mapFile(c.disk, file)
		}
		return c.cache.Open(cache.Object{Key: c.cacheKey(file), Size: file.Size, Fetch: c.fetcher(file)}), nil
	})
}

func (c *Catalog) openSource(key string, size int64, open func() (source, error)) (*Object, error) {
	entry, err := c.sources.acquire(key, open)
	if err != nil {
		return nil, err
	}
	return &Object{extent.Extent{Source: entry.source, Length: size}, c.sources, entry}, nil
}

// Close releases the object. Loans and pins stay valid.
func (o *Object) Close() { o.pool.release(o.entry) }

// LocalFile returns the file itself, open until Close, or nil for a remote object.
func (o *Object) LocalFile() *os.File {
	if mapped, ok := o.Source.(*mappedFile); ok {
		return mapped.mapping.File()
	}
	return nil
}

// headerReader is for parsers, which announce their reads only if that can help.
func (o *Object) headerReader(ctx context.Context) io.ReaderAt {
	if o.LocalFile() != nil {
		return struct{ io.ReaderAt }{o.Reader(ctx)}
	}
	return o.Reader(ctx)
}

// cacheKey includes the time, since two endpoints can have the same URLs and
// not every store makes its ETags from content.
func (c *Catalog) cacheKey(file remote.Info) string {
	return fmt.Sprintf("%s\x00%s\x00%d", c.URL(file.Path), file.Version, file.ModTime.Unix())
}

func (c *Catalog) fetcher(file remote.Info) func(context.Context, io.Writer, int64, int64) error {
	return func(ctx context.Context, w io.Writer, off, n int64) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(c.ctx, cancel)()
		body, err := c.store.Read(ctx, file, off, n)
		if err == nil {
			defer body.Close()
			_, err = io.Copy(w, body)
		}
		if errors.Is(err, remote.ErrChanged) {
			c.doubt(file.Path)
		}
		return err
	}
}

// mappedFile is a local file served from its own pages.
type mappedFile struct {
	mapping *mmapio.Mapping
	file    remote.Info
}

func mapFile(disk *local.Store, file remote.Info) (source, error) {
	opened, err := disk.Open(file)
	if err != nil {
		return nil, err
	}
	mapping, err := mmapio.Map(opened, file.Size)
	if err != nil {
		return nil, err
	}
	return &mappedFile{mapping, file}, nil
}

func (m *mappedFile) unchanged() error { return local.Unchanged(m.mapping.File(), m.file) }

func (m *mappedFile) Lend(_ context.Context, loan *extent.Loan, off, n int64) error {
	if err := m.mapping.Retain(); err != nil {
		return err
	}
	loan.OnReturn(m.giveBack)
	loan.Add(m.mapping.Bytes()[off : off+n])
	return m.unchanged()
}

func (m *mappedFile) giveBack() error { return errors.Join(m.unchanged(), m.mapping.Release()) }

// WillNeed leaves it to the kernel, which reads ahead of faults.
func (*mappedFile) WillNeed(_, _ int64) {}

func (m *mappedFile) Pin(_ context.Context, pins *extent.Pins, off, _ int64) (*os.File, int64, error) {
	if err := m.unchanged(); err != nil {
		return nil, 0, err
	}
	file, err := pins.File(m, m.mapping.Reopen)
	return file, off, err
}

func (m *mappedFile) Close() error { return m.mapping.Release() }
