package catalog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ndfs/format"
	"ndfs/internal/formats"
	"ndfs/remote"
)

// ErrRecords is Index's answer for a RecordIO file, which holds no tensors.
var ErrRecords = fmt.Errorf("a RecordIO file holds records, not tensors: %w", format.ErrUnsupported)

const (
	// tensorBytes estimates what a tensor costs in an index and its derivatives.
	tensorBytes = 256
	// maxAttempts bounds the chase of a file that is replaced while it is read.
	maxAttempts = 3
)

// Index is what lies inside one version of a container.
type Index struct {
	*format.Container
	// Files are those that spans refer to.
	Files []remote.Info
	// Version changes when any file of the container does.
	Version string
	ModTime time.Time

	catalog *Catalog
	// starts holds, for each member once it is located, its offset plus one.
	starts []atomic.Int64
	memos  sync.Map
	habit  habit
}

// newIndex takes its version from files and from any others that it rests on.
func (c *Catalog) newIndex(container *format.Container, files []remote.Info, others ...remote.Info) (*Index, int64) {
	ix := &Index{Container: container, Files: files, catalog: c, starts: make([]atomic.Int64, len(container.Members))}
	ix.Version, ix.ModTime = versionOf(append(others, files...))
	bytes := (len(ix.Tensors)+len(ix.Members)+len(ix.Skipped))*tensorBytes + len(ix.Metadata)
	for i := range ix.Tensors {
		bytes += len(ix.Tensors[i].Name)
	}
	return ix, int64(bytes)
}

func versionOf(files []remote.Info) (version string, modified time.Time) {
	versions := make([]string, len(files))
	for i, file := range files {
		if versions[i] = file.Version; file.ModTime.After(modified) {
			modified = file.ModTime
		}
	}
	return strings.Join(versions, "+"), modified
}

// Memo returns what compute makes of an index, calling it once for each key.
func Memo[V any](ix *Index, key string, compute func() (V, error)) (V, error) {
	once, ok := ix.memos.Load(key)
	if !ok {
		once, _ = ix.memos.LoadOrStore(key, sync.OnceValues(compute))
	}
	return once.(func() (V, error))()
}

// Index returns the index of the current version of a file.
func (c *Catalog) Index(ctx context.Context, name string) (*Index, error) {
	return chase(func() (*Index, error) {
		file, err := c.StatFile(ctx, name)
		if err != nil {
			return nil, err
		}
		return c.indexOf(ctx, file)
	})
}

// StatFile is Stat for a path that must name a file.
func (c *Catalog) StatFile(ctx context.Context, name string) (remote.Info, error) {
	file, err := c.Stat(ctx, name)
	if err == nil && file.Kind != remote.File {
		err = fmt.Errorf("%s is not a file: %w", c.URL(name), fs.ErrNotExist)
	}
	return file, err
}

func chase[V any](read func() (V, error)) (value V, err error) {
	for range maxAttempts {
		if value, err = read(); !errors.Is(err, remote.ErrChanged) {
			break
		}
	}
	return value, err
}

func (c *Catalog) indexOf(ctx context.Context, file remote.Info) (*Index, error) {
	return derive(ctx, c, keyOf(file)+"index", func(ctx context.Context) (*Index, int64, error) {
		container, err := c.parse(ctx, file)
		if err != nil {
			return nil, 0, c.blame(file, err)
		}
		ix, bytes := c.newIndex(container, []remote.Info{file})
		return ix, bytes, nil
	})
}

// blame adds the file's name to a parser's verdict. A store's errors have it.
func (c *Catalog) blame(file remote.Info, err error) error {
	if isVerdict(err) {
		return fmt.Errorf("%s: %w", c.URL(file.Path), err)
	}
	return err
}

func (c *Catalog) parse(ctx context.Context, file remote.Info) (*format.Container, error) {
	object, err := c.Open(file)
	if err != nil {
		return nil, err
	}
	defer object.Close()
	if container, ok := c.savedIndex(object); ok {
		return container, nil
	}
	head, err := object.head(ctx, formats.HeadBytes)
	if err != nil {
		return nil, err
	}
	if formats.IsRecordIO(head) {
		return nil, ErrRecords
	}
	container, err := c.Parse(path.Base(file.Path), object.headerReader(ctx), file.Size)
	if err == nil {
		c.saveIndex(object, container)
	}
	return container, err
}

// Parse indexes bytes that are in no store.
func (c *Catalog) Parse(name string, file io.ReaderAt, size int64) (*format.Container, error) {
	return formats.Parse(name, file, size, c.opts.Detect)
}

func (o *Object) head(ctx context.Context, n int64) ([]byte, error) {
	head := make([]byte, min(n, o.Length))
	return head, o.ReadFull(ctx, head, 0)
}

// IsContainer reports whether a file starts like a container.
func (c *Catalog) IsContainer(ctx context.Context, file remote.Info) (bool, error) {
	return c.probe(ctx, file, "container", formats.HeadBytes, func(head []byte) bool { return formats.Recognises(head, file.Size) })
}

func (c *Catalog) probe(ctx context.Context, file remote.Info, question string, n int64, judge func(head []byte) bool) (bool, error) {
	return derive(ctx, c, keyOf(file)+question, func(ctx context.Context) (bool, int64, error) {
		object, err := c.Open(file)
		if err != nil {
			return false, 0, err
		}
		defer object.Close()
		head, err := object.head(ctx, n)
		return err == nil && judge(head), 0, err
	})
}
