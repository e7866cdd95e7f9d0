package objects

import (
	"context"
	"os"
	"sync"

	"ndfs/internal/cache"
	"ndfs/internal/extent"
	"ndfs/remote"
)

// keepOpenBytes is the size from which a Derived keeps its cache file open.
const keepOpenBytes = 16 << 20

// Derived is an extent.Source of bytes that are computed from one version of a
// file and kept in the cache, such as an inflated member of an archive. It opens
// its cache file only while in use, since an archive may have millions of members.
type Derived struct {
	store   *Store
	file    remote.Info
	name    string
	size    int64
	compute func(file extent.Extent) cache.Fetch

	mu sync.Mutex
	// kept holds a large one open until Close, so that computing it goes on.
	kept   *Object
	closed bool
}

// Derive returns size bytes that compute makes from a file. name tells them from
// all else that is derived from that file. The caller closes the result.
func (s *Store) Derive(file remote.Info, name string, size int64, compute func(file extent.Extent) cache.Fetch) *Derived {
	return &Derived{store: s, file: file, name: "\x00" + name, size: size, compute: compute}
}

func (d *Derived) open() (*Object, error) {
	s := d.store
	return s.openSource(Key(d.file)+d.name, d.size, func() (source, error) {
		input, err := s.Open(d.file)
		if err != nil {
			return nil, err
		}
		output := s.cache.Open(cache.Object{Key: s.cacheKey(d.file) + d.name, Size: d.size, Fetch: d.compute(input.Extent), Whole: true})
		return derivedFile{output, input}, nil
	})
}

func (d *Derived) use(work func(*Object) error) error {
	object, err := d.open()
	if err != nil {
		return err
	}
	err = work(object)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.kept == nil && !d.closed && d.size >= keepOpenBytes {
		d.kept = object
	} else {
		object.Close()
	}
	return err
}

// Lend implements extent.Source.
func (d *Derived) Lend(ctx context.Context, loan *extent.Loan, off, n int64) error {
	return d.use(func(o *Object) error { return o.Lend(ctx, loan, off, n) })
}

// WillNeed implements extent.Source.
func (d *Derived) WillNeed(off, n int64) {
	_ = d.use(func(o *Object) error { // a read will meet the error again
		o.WillNeed(off, n)
		return nil
	})
}

// Pin implements extent.Pinner.
func (d *Derived) Pin(ctx context.Context, pins *extent.Pins, off, n int64) (file *os.File, at int64, err error) {
	err = d.use(func(o *Object) error {
		file, at, err = o.Slice(off, n).Pin(ctx, pins)
		return err
	})
	return file, at, err
}

// Close releases the cache file. Loans and pins stay valid.
func (d *Derived) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed = true; d.kept != nil {
		d.kept.Close()
	}
}

// derivedFile keeps the input open for as long as the output may need it.
type derivedFile struct {
	*cache.File
	input *Object
}

func (f derivedFile) Close() error {
	defer f.input.Close()
	return f.File.Close()
}
