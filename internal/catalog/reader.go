package catalog

import (
	"context"
	"fmt"
	"os"
	"sync"

	"ndfs/format"
	"ndfs/internal/archive"
	"ndfs/internal/cache"
	"ndfs/internal/extent"
	"ndfs/internal/objects"
)

// smallMember is the size up to which a simple encoding is quicker to decode at each
// read than to keep in a cache file.
const smallMember = 64 << 10

// Reader gives the bytes of an index's spans. It opens each file on first use, and
// keeps it open until Close. It is safe for concurrent use.
type Reader struct {
	index *Index

	// mu guards the fields below. It is held while files are opened and closed, but not
	// while they are read. files is nil after Close.
	mu       sync.Mutex
	files    map[int32]*objects.Object
	inflated []*objects.Derived
	members  map[int32]extent.Extent
	err      error
}

// Open returns a reader, which the caller must close.
func (ix *Index) Open() *Reader { return &Reader{index: ix, files: make(map[int32]*objects.Object)} }

// Locate returns a span's bytes, which may be read until Close. It opens the file now,
// so a local file stays readable even if a rename replaces it later. If the open
// fails, Check and reads of the extent return the error.
func (r *Reader) Locate(span format.Span) extent.Extent {
	r.mu.Lock()
	defer r.mu.Unlock()
	whole, err := r.fileOrMember(span)
	if err != nil {
		r.err = err
		return extent.Computed(span.Length, func(context.Context, []byte, int64) error { return err }, nil)
	}
	return whole.Slice(span.Offset, span.Length)
}

// fileOrMember returns the file or archive member that a span's offset refers to. The
// caller holds r.mu.
func (r *Reader) fileOrMember(span format.Span) (extent.Extent, error) {
	if span.Member == 0 {
		return r.file(span.File)
	}
	if member, ok := r.members[span.Member]; ok {
		return member, nil
	}
	member := &r.index.Members[span.Member-1]
	file, err := r.file(member.File)
	if err != nil {
		return file, err
	}
	decoded := r.decode(r.index.member(span.Member-1, file))
	if r.members == nil {
		r.members = make(map[int32]extent.Extent)
	}
	r.members[span.Member] = decoded
	return decoded, nil
}

// decode returns the bytes that a member stands for. The caller holds r.mu.
func (r *Reader) decode(member archive.Member) extent.Extent {
	switch {
	case member.Nested != nil:
		return extent.Extent{Source: &nestedTensor{reader: r, member: member}, Length: member.Size}
	case member.Codec == format.Stored:
		return member.Stored()
	case member.Codec == format.Literal:
		return extent.Bytes([]byte(member.Literal))
	case member.Size <= smallMember && (member.Codec == format.Latin1 || member.Codec == format.Protobuf):
		return member.Unkept()
	}
	return r.inflate(*member.Member)
}

// inflate returns a member's decoded bytes, which the cache keeps. The caller holds r.mu.
func (r *Reader) inflate(member format.Member) extent.Extent {
	c, source := r.index.catalog, r.index.Files[member.File]
	name := fmt.Sprintf("inflated at %d", member.Offset)
	inflated := c.Derive(source, name, member.Size, func(file extent.Extent) cache.Fetch {
		return archive.Member{Member: &member, URL: c.URL(source.Path), Archive: file, Start: new(archive.Start)}.Inflater().Fetch
	})
	if r.files == nil {
		inflated.Close() // it can still be read, but keeps nothing open
	} else {
		r.inflated = append(r.inflated, inflated)
	}
	return extent.Extent{Source: inflated, Length: member.Size}
}

// member returns the member at a position, given the bytes of its archive.
func (ix *Index) member(position int32, file extent.Extent) archive.Member {
	member := &ix.Members[position]
	return archive.Member{Member: member, URL: ix.catalog.URL(ix.Files[member.File].Path), Archive: file, Start: &ix.starts[position]}
}

// file returns the bytes of a file, and opens it on first use. The caller holds r.mu.
func (r *Reader) file(position int32) (extent.Extent, error) {
	if r.files == nil {
		return extent.Extent{}, os.ErrClosed
	}
	object, ok := r.files[position]
	if !ok {
		var err error
		if object, err = r.index.catalog.Open(r.index.Files[position]); err != nil {
			return extent.Extent{}, err
		}
		r.files[position] = object
	}
	return object.Extent, nil
}

// Check returns an error if Locate could not open a file, or if a local file was
// rewritten in place. Loans check this themselves, so call Check after reading without
// a loan.
func (r *Reader) Check() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, object := range r.files {
		if r.err == nil {
			r.err = object.Unchanged()
		}
	}
	return r.err
}

// Close releases the files. Loans and pins stay valid.
func (r *Reader) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, member := range r.inflated {
		member.Close()
	}
	for _, object := range r.files {
		object.Close()
	}
	r.files, r.inflated, r.members = nil, nil, nil
}
