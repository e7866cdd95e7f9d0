// Package dcp locates the tensors of a folder that torch.distributed.checkpoint wrote.
//
// Only the folder's .metadata is read. It is a pickle, which is interpreted as data. It
// divides each tensor into chunks, and gives each chunk a range of a .distcp file. Such
// a range is a container of its own, so a chunk is a member with format.Member.Nested.
//
// Parse does not open the other files. The caller must check the members against their sizes.
package dcp

import (
	"fmt"
	"regexp"
	"slices"

	"ndfs/format"
	"ndfs/format/internal/bounds"
)

const formatName = "dcp"

// The module was torch.distributed._shard.checkpoint before PyTorch 2.0.
var signature = regexp.MustCompile(`(?s)^.{0,32}torch\.distributed\.(_shard\.)?checkpoint\.metadata.{1,8}Metadata`)

// Match reports whether a file that starts with head is the metadata of a checkpoint.
func Match(head []byte) bool {
	return len(head) > 0 && head[0] == 0x80 && signature.Match(head[:min(len(head), 128)])
}

// Checkpoint is what the metadata says. Until ReadValues has looked, any value that is
// not a tensor counts as one that may hold tensors.
type Checkpoint struct {
	*format.Container
	entries []*entry
	values  []value
}

// Parse indexes a checkpoint, given its .metadata. If each rank saved by itself, it
// takes the __RANK.metadata of every rank, in order. The container's Files start with
// the files that were given.
func Parse(metadata ...format.File) (*Checkpoint, error) {
	b := &builder{
		Container: format.Container{Format: formatName, Named: true},
		byName:    make(map[string]*entry), files: make(map[string]int32),
	}
	for _, file := range metadata {
		b.Files = append(b.Files, file.Name)
	}
	left := &budget{chunks: format.MaxTensors, nameBytes: format.MaxHeaderBytes}
	for _, file := range metadata {
		entries, err := readMetadata(file, left)
		if err != nil && len(metadata) > 1 {
			return nil, fmt.Errorf("%s: %w", file.Name, err)
		} else if err != nil {
			return nil, err
		}
		for _, e := range entries {
			b.merge(e, file.Name)
		}
	}
	b.findSerializations()
	for _, e := range b.entries {
		if err := b.add(e); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", e.name, err)
		}
	}
	return &Checkpoint{&b.Container, b.entries, b.values}, nil
}

// builder joins the entries of all the ranks.
type builder struct {
	format.Container
	entries []*entry
	byName  map[string]*entry
	// files gives positions in Files.
	files map[string]int32
	// shared has, for each range that is a safetensors blob, the bytes of its chunks.
	shared map[start]int64
	values []value
}

// start is where a range starts.
type start struct {
	file   string
	offset int64
}

func (b *builder) merge(e *entry, metadata string) {
	for _, c := range e.chunks {
		if _, ok := b.files[c.file]; !ok {
			b.files[c.file], b.Files = int32(len(b.Files)), append(b.Files, c.file)
		}
	}
	switch first := b.byName[e.name]; {
	case first == nil:
		b.byName[e.name], b.entries = e, append(b.entries, e)
	case first.isValue != e.isValue || first.dtype != e.dtype || !slices.Equal(first.shape, e.shape):
		b.Skipped = append(b.Skipped, format.Skipped{Name: e.name, Reason: metadata + " gives this name another type or shape than an earlier rank does"})
	default:
		first.chunks = append(first.chunks, e.chunks...)
	}
}

// findSerializations tells how each chunk was written, which the metadata does not say.
// The length of a chunk in a safetensors blob is that of its elements alone.
func (b *builder) findSerializations() {
	b.shared = make(map[start]int64)
	for _, e := range b.entries {
		for i := range e.chunks {
			if c := &e.chunks[i]; !e.isValue && e.skipReason == "" && c.isShared() {
				b.shared[c.start] = min(b.shared[c.start]+c.bytes, maxOffset)
			}
		}
	}
}

func (b *builder) add(e *entry) error {
	if e.isValue {
		for i, c := range e.chunks {
			b.values = append(b.values, value{len(b.Skipped), i == 0, b.files[c.file], c.offset, c.length, c.codec})
		}
		b.Skipped = append(b.Skipped, format.Skipped{Name: e.name, Reason: suspectReason})
		return nil
	}
	chunks := slices.DeleteFunc(e.chunks, func(c chunk) bool { return c.bytes == 0 })
	if e.skipReason == "" && overwritten(chunks) {
		e.skipReason = "one rank saved several of its chunks as safetensors, which kept only the last"
	}
	if e.skipReason != "" {
		b.Skipped = append(b.Skipped, format.Skipped{Name: e.name, Reason: e.skipReason})
		return nil
	}
	stored := len(chunks)
	if chunks = withoutCopies(chunks); len(chunks) < stored {
		b.Warnings = append(b.Warnings, format.Warning{Name: e.name, Reason: "several ranks saved their own copy of it, and the first rank's is shown"})
	}
	if err := checkCover(e.shape, chunks); err != nil {
		return err
	}
	tensor := format.Tensor{Name: e.name, DType: e.dtype, Shape: e.shape}
	for _, c := range chunks {
		span, err := b.addMember(e, c)
		if err != nil {
			return err
		}
		if len(chunks) == 1 {
			tensor.Data = span
		} else {
			tensor.Chunks = append(tensor.Chunks, format.Chunk{Start: c.corner, Shape: c.shape, Data: span})
		}
	}
	b.Tensors = append(b.Tensors, tensor)
	return nil
}

func (b *builder) addMember(e *entry, c chunk) (format.Span, error) {
	member := format.Member{
		Name: e.name, File: b.files[c.file], Offset: c.offset, StoredSize: c.length, Size: c.bytes, Codec: c.codec,
		Nested: &format.Nested{DType: e.dtype, Shape: c.shape, Shared: c.isShared()},
	}
	if c.isShared() {
		member.StoredSize = b.shared[c.start]
	} else if c.codec == format.Stored && c.length < c.bytes {
		return format.Span{}, bounds.Corruptf("the chunk at %v needs %d bytes, its range has %d", c.corner, c.bytes, c.length)
	}
	b.Members = append(b.Members, member)
	return format.Span{File: member.File, Member: int32(len(b.Members)), Length: c.bytes}, nil
}

// overwritten reports whether two chunks have one name in one safetensors blob.
func overwritten(chunks []chunk) bool {
	seen := make(map[start]bool)
	for _, c := range chunks {
		if c.isShared() {
			if seen[c.start] {
				return true
			}
			seen[c.start] = true
		}
	}
	return false
}
