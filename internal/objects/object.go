package objects

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"

	"ndfs/internal/cache"
	"ndfs/internal/extent"
	"ndfs/internal/readahead"
	"ndfs/remote"
)

// Object is the bytes of one version of a file. A read gives those bytes, or
// remote.ErrChanged.
type Object struct {
	extent.Extent
	pool  *pool
	entry *pooled
}

// Open makes no request to a remote store. The caller closes the object.
func (s *Store) Open(file remote.Info) (*Object, error) {
	return s.openSource(Key(file), file.Size, func() (source, error) {
		if s.Local() {
			return s.openLocal(file)
		}
		return s.cache.Open(s.cacheObject(file)), nil
	})
}

func (s *Store) openLocal(file remote.Info) (source, error) {
	opened, err := s.disk.Open(file)
	if err != nil {
		return nil, err
	}
	if mapped, err := mapFile(opened, file); !errors.Is(err, syscall.ENODEV) {
		return mapped, err
	}
	if opened, err = s.disk.Open(file); err != nil { // mapFile has closed the first
		return nil, err
	}
	return &unmappedFile{opened, file}, nil
}

func (s *Store) openSource(key string, size int64, open func() (source, error)) (*Object, error) {
	entry, err := s.sources.acquire(key, open)
	if err != nil {
		return nil, err
	}
	return &Object{extent.Extent{Source: entry.source, Length: size}, s.sources, entry}, nil
}

// Close releases the object. Loans and pins stay valid.
func (o *Object) Close() { o.pool.release(o.entry) }

// LocalFile returns the file itself, which is open until Close. It returns nil
// for a remote object, and for a file that cannot be mapped.
func (o *Object) LocalFile() *os.File {
	if mapped, ok := o.Source.(*mappedFile); ok {
		return mapped.mapping.File()
	}
	return nil
}

// Cached returns a remote object's place in the cache, which is open until Close.
// It returns nil for a local object.
func (o *Object) Cached() *cache.File {
	cached, _ := o.Source.(*cache.File)
	return cached
}

// Unchanged returns remote.ErrChanged if a local file has been rewritten in place.
// A remote object checks its version at each fetch.
func (o *Object) Unchanged() error {
	if file, ok := o.Source.(interface{ unchanged() error }); ok {
		return file.unchanged()
	}
	return nil
}

// HeaderReader is for parsers. For a local file it has no WillNeed, so that a parser
// does not spend time on guessing where its next reads will be. It also leaves the
// mapping alone, whose pages would count as this process's memory.
func (o *Object) HeaderReader(ctx context.Context) io.ReaderAt {
	switch source := o.Source.(type) {
	case *mappedFile:
		return struct{ io.ReaderAt }{&unmappedFile{source.mapping.File(), source.file}}
	case *unmappedFile:
		return struct{ io.ReaderAt }{source}
	}
	return o.Reader(ctx)
}

// Head returns the first n bytes, or all of a shorter file.
func (o *Object) Head(ctx context.Context, n int64) ([]byte, error) {
	o.WillNeed(0, readahead.HeaderBytes(o.Length))
	head := make([]byte, min(n, o.Length))
	return head, o.ReadFull(ctx, head, 0)
}

func (s *Store) fetcher(file remote.Info) cache.Fetch {
	return func(ctx context.Context, w io.Writer, off, n int64) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.ctx, cancel)()
		err := s.request(ctx, file.Path, reading, func(ctx context.Context) error {
			body, err := s.store.Read(ctx, file, off, n)
			if err == nil {
				defer body.Close()
				_, err = io.Copy(w, body)
			}
			return err
		})
		if errors.Is(err, remote.ErrChanged) {
			s.Invalidate()
		}
		return err
	}
}
