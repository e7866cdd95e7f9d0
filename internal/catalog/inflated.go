package catalog

import (
	"context"
	"fmt"
	"os"
	"sync"

	"ndfs/internal/cache"
	"ndfs/internal/extent"
)

// inflatedMember is a compressed member's decoded bytes. Each has a cache file,
// which it opens only while in use, since an archive may have millions.
type inflatedMember struct {
	index    *Index
	position int32

	mu sync.Mutex
	// held keeps a large member open throughout, so that its inflation goes on.
	held   *Object
	closed bool
}

// holdBytes is the size from which an inflated member is held open.
const holdBytes = 16 << 20

func (m *inflatedMember) open() (*Object, error) {
	c, member := m.index.catalog, &m.index.Members[m.position]
	file := m.index.Files[member.File]
	suffix := fmt.Sprintf("\x00inflated at %d", member.Offset)
	return c.openSource(keyOf(file)+suffix, member.Size, func() (source, error) {
		archive, err := c.Open(file)
		if err != nil {
			return nil, err
		}
		z := &inflater{archive: c.URL(file.Path), member: member, stored: m.index.storedBytes(m.position, archive.Extent)}
		decoded := c.cache.Open(cache.Object{Key: c.cacheKey(file) + suffix, Size: member.Size, Fetch: z.fetch, Whole: true})
		return inflatedFile{decoded, archive}, nil
	})
}

func (m *inflatedMember) use(work func(*Object) error) error {
	object, err := m.open()
	if err != nil {
		return err
	}
	err = work(object)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.held == nil && !m.closed && object.Length >= holdBytes {
		m.held = object
	} else {
		object.Close()
	}
	return err
}

func (m *inflatedMember) Lend(ctx context.Context, loan *extent.Loan, off, n int64) error {
	return m.use(func(o *Object) error { return o.Lend(ctx, loan, off, n) })
}

func (m *inflatedMember) WillNeed(off, n int64) {
	_ = m.use(func(o *Object) error { // a read will meet the error again
		o.WillNeed(off, n)
		return nil
	})
}

func (m *inflatedMember) Pin(ctx context.Context, pins *extent.Pins, off, n int64) (file *os.File, at int64, err error) {
	err = m.use(func(o *Object) error {
		file, at, err = o.Slice(off, n).Pin(ctx, pins)
		return err
	})
	return file, at, err
}

func (m *inflatedMember) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed = true; m.held != nil {
		m.held.Close()
	}
}

type inflatedFile struct {
	*cache.File
	archive *Object
}

func (f inflatedFile) Close() error {
	defer f.archive.Close()
	return f.File.Close()
}
