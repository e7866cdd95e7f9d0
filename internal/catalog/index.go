package catalog

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"ndfs/format"
	"ndfs/internal/archive"
	"ndfs/internal/errkind"
	"ndfs/internal/formats"
	"ndfs/internal/memo"
	"ndfs/internal/objects"
	"ndfs/remote"
)

const (
	// indexPerHeader is about how much larger an index is than the header that it is from.
	indexPerHeader = 4
	// tensorBytes estimates the memory for one tensor in an index, including the values
	// that Memo keeps.
	tensorBytes = 256
	// maxAttempts bounds how often a file is parsed again because it was replaced.
	maxAttempts = 5
	// A longer version is hashed, since it goes into the ID of every tensor.
	maxVersionBytes = 1024
)

// Index describes one version of a container. It is shared between goroutines, so
// callers must not modify it.
type Index struct {
	*format.Container
	// Files are the container's files. Span.File is a position in this slice.
	Files []remote.Info
	// Version changes when any file of the container does.
	Version string
	ModTime time.Time
	// HoldsRecords is set for a file that has no tensors. Catalog.Records indexes it.
	HoldsRecords bool

	catalog *Catalog
	// starts caches where the data of each archive member starts.
	starts []archive.Start
	// memos holds the results of Memo, by key.
	memos sync.Map
}

// newIndex returns an index and an estimate of its memory in bytes. Its version covers
// files and also others, such as a shard set's manifest.
func (c *Catalog) newIndex(container *format.Container, files []remote.Info, others ...remote.Info) (*Index, int64) {
	ix := &Index{Container: container, Files: files, catalog: c, starts: make([]archive.Start, len(container.Members))}
	ix.Version, ix.ModTime = versionOf(append(others, files...))
	return ix, bytesOf(container)
}

func bytesOf(c *format.Container) int64 {
	bytes := (len(c.Tensors)+len(c.Members)+len(c.Skipped)+len(c.Warnings))*tensorBytes + len(c.Metadata) + len(c.Structure)
	for i := range c.Tensors {
		bytes += len(c.Tensors[i].Name)
	}
	for i := range c.Members {
		bytes += len(c.Members[i].Literal)
	}
	return int64(bytes)
}

func versionOf(files []remote.Info) (version string, modified time.Time) {
	versions := make([]string, len(files))
	for i, file := range files {
		if versions[i] = file.Version; file.ModTime.After(modified) {
			modified = file.ModTime
		}
	}
	if version = strings.Join(versions, "+"); len(version) > maxVersionBytes {
		version = fmt.Sprintf("%x", sha256.Sum256([]byte(version)))
	}
	return version, modified
}

// Memo calls compute once for each index and key, and keeps the result, even an error,
// for as long as the index lives. A key must always be used with the same type V.
// compute may call Memo with another key; the same key would deadlock.
func Memo[V any](ix *Index, key string, compute func() (V, error)) (V, error) {
	once, ok := ix.memos.Load(key)
	if !ok {
		once, _ = ix.memos.LoadOrStore(key, sync.OnceValues(compute))
	}
	return once.(func() (V, error))()
}

// Index returns the index of the current version of a file.
func (c *Catalog) Index(ctx context.Context, name string) (*Index, error) {
	return RetryIfReplaced(func() (*Index, error) {
		file, err := c.StatFile(ctx, name)
		if err != nil {
			return nil, err
		}
		ix, err := c.indexOf(ctx, file)
		if err != nil || ix.Container.Files == nil {
			return ix, err
		}
		return c.join(ctx, formats.SetOf(ix.Container), []remote.Info{file}, nil)
	})
}

// RetryIfReplaced calls read again if a file was replaced during the call. The failed
// read has invalidated the old version, so the next call finds the new one.
func RetryIfReplaced[V any](read func() (V, error)) (value V, err error) {
	for range maxAttempts {
		if value, err = read(); !errors.Is(err, remote.ErrChanged) {
			break
		}
	}
	return value, err
}

// indexOf parses one file. If the container names other files, its spans cannot be read
// through this index.
func (c *Catalog) indexOf(ctx context.Context, file remote.Info) (*Index, error) {
	return memo.Get(ctx, c.results, objects.Key(file)+"index", func(ctx context.Context) (*Index, int64, error) {
		var holdsRecords bool
		container, err := inRoom(ctx, c, parseRoom, file.Path, func(m *meter) (container *format.Container, err error) {
			container, holdsRecords, err = c.parse(ctx, file, m)
			return container, err
		})
		if err != nil {
			return nil, 0, c.withFileName(file, err)
		}
		ix, bytes := c.newIndex(container, []remote.Info{file})
		ix.HoldsRecords = holdsRecords
		return ix, bytes, nil
	})
}

func (c *Catalog) withFileName(file remote.Info, err error) error {
	return errkind.WithFileName(c.URL(file.Path), err)
}

func (c *Catalog) parse(ctx context.Context, file remote.Info, m *meter) (container *format.Container, holdsRecords bool, err error) {
	object, err := c.Open(file)
	if err != nil {
		return nil, false, err
	}
	defer object.Close()
	if container, ok := c.savedIndex(object, m); ok {
		return container, false, nil
	}
	head, err := object.Head(ctx, formats.HeadBytes)
	if err != nil {
		return nil, false, err
	}
	if formats.HoldsRecords(head, file.Size) {
		return new(format.Container), true, nil
	}
	if container, err = formats.Open(c.URL(file.Path), m.reader(object.HeaderReader(ctx)), file.Size, c.opts.Detect); err == nil && m.WillHold(0) == nil {
		c.saveIndex(object, container)
	}
	return container, false, err
}

// Parse parses a container from any reader, with the catalog's options. It does not
// cache the result.
func (c *Catalog) Parse(name string, file io.ReaderAt, size int64) (*format.Container, error) {
	return formats.Parse(name, file, size, c.opts.Detect)
}

// IsContainer reports whether a file starts like a container.
func (c *Catalog) IsContainer(ctx context.Context, file remote.Info) (bool, error) {
	return c.probe(ctx, file, "container", formats.HeadBytes, func(head []byte) bool { return formats.IsContainer(head, file.Size) })
}

// probe calls test on the first n bytes of a file. It caches the result for this
// version of the file, under a key that identifies the test.
func (c *Catalog) probe(ctx context.Context, file remote.Info, key string, n int64, test func(head []byte) bool) (bool, error) {
	return memo.Get(ctx, c.results, objects.Key(file)+key, func(ctx context.Context) (bool, int64, error) {
		object, err := c.Open(file)
		if err != nil {
			return false, 0, err
		}
		defer object.Close()
		head, err := object.Head(ctx, n)
		return err == nil && test(head), 0, err
	})
}
