package dcp

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/cursor"
	"ndfs/format/internal/pickle"
)

const (
	zstdTransform = "stream.zstd/1"
	// maxOffset leaves room to add an offset and a length.
	maxOffset = math.MaxInt64 / 4
)

// entry is one name of the flattened state dict.
type entry struct {
	name string
	// path has the keys and positions that were joined to make the name.
	path []pickle.Value
	// isValue is set for anything but a tensor. It has a chunk for each rank that saved it.
	isValue    bool
	skipReason string
	dtype      format.DType
	shape      []int64
	chunks     []chunk
}

// chunk is a box of a tensor, and the range that stores it.
type chunk struct {
	corner, shape []int64
	// bytes is the size of its elements.
	bytes int64
	start
	length int64
	codec  format.Codec
}

func (c *chunk) isShared() bool { return c.codec == format.Stored && c.length == c.bytes }

// budget bounds the work, since a pickle can use one name or list any number of times.
type budget struct{ chunks, nameBytes int }

func (b *budget) spend(name string) error {
	b.chunks, b.nameBytes = b.chunks-1, b.nameBytes-len(name)
	switch {
	case b.chunks < 0:
		return fmt.Errorf("more than %d tensors, chunks and ranges: %w", format.MaxTensors, format.ErrLimit)
	case b.nameBytes < 0:
		return fmt.Errorf("more than %d bytes of names: %w", format.MaxHeaderBytes, format.ErrLimit)
	}
	return bounds.Limit(uint64(len(name)), format.MaxNameBytes, "bytes in a name")
}

// metadata reads one file.
type metadata struct {
	*budget
	// storage holds each _StorageInfo by its MetadataIndex.
	storage map[storageKey]pickle.Value
}

type storageKey struct{ name, corner string }

func keyOf(name string, corner []int64) storageKey {
	var packed []byte
	for _, index := range corner {
		packed = binary.AppendVarint(packed, index)
	}
	return storageKey{name, string(packed)}
}

func readMetadata(file format.File, left *budget) ([]*entry, error) {
	if err := bounds.Limit(uint64(file.Size), format.MaxHeaderBytes, "bytes of metadata"); err != nil {
		return nil, err
	}
	bounds.WillNeed(file.ReaderAt, 0, file.Size)
	root, err := pickle.Load(cursor.New(file.ReaderAt, file.Size), nil)
	if err != nil {
		return nil, err
	}
	names, hasNames := attribute(root, "state_dict_metadata").(*pickle.Dict)
	storage, hasStorage := attribute(root, "storage_data").(*pickle.Dict)
	if className(root) != "Metadata" || !hasNames {
		return nil, bounds.Corruptf("expected the metadata of a distributed checkpoint, found another pickle")
	} else if !hasStorage {
		return nil, fmt.Errorf("the checkpoint does not say where its chunks lie; a writer other than FileSystemWriter saved it: %w", format.ErrUnsupported)
	}
	m := metadata{left, make(map[storageKey]pickle.Value, len(storage.Entries))}
	for _, item := range storage.Entries {
		name, _ := attribute(item.Key, "fqn").(string)
		if err := m.spend(name); err != nil {
			return nil, err
		}
		corner, _ := sizes(attribute(item.Key, "offset")) // a value has none
		m.storage[keyOf(name, corner)] = item.Value
	}
	paths := make(map[string]pickle.Value)
	if planned, ok := attribute(root, "planner_data").(*pickle.Dict); ok {
		for _, item := range planned.Entries {
			if name, ok := item.Key.(string); ok && len(name) <= format.MaxNameBytes {
				paths[name] = item.Value
			}
		}
	}
	var entries []*entry
	for _, item := range names.Entries {
		name, ok := item.Key.(string)
		if !ok {
			return nil, bounds.Corruptf("expected a string as the name of entry %d", len(entries))
		}
		e := &entry{name: name, path: pathOf(name, paths[name])}
		if err := m.read(e, item.Value); err != nil {
			return nil, fmt.Errorf("entry %.200q: %w", name, err)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func (m metadata) read(e *entry, described pickle.Value) error {
	if err := m.spend(e.name); err != nil {
		return err
	}
	if className(described) == "BytesStorageMetadata" {
		e.isValue = true
		return m.locate(e, chunk{})
	}
	shape, hasShape := sizes(attribute(described, "size"))
	chunks, hasChunks := attribute(described, "chunks").(*pickle.List)
	if !hasShape || !hasChunks {
		return bounds.Corruptf("expected a size of at most %d axes, and chunks", format.MaxRank)
	}
	e.shape = shape
	e.dtype, e.skipReason = dtypeOrSkipReason(attribute(described, "properties"))
	if _, err := format.ByteSize(e.dtype, shape); err != nil {
		return err
	}
	for _, item := range chunks.Items {
		var c chunk
		var hasCorner bool
		c.corner, hasCorner = sizes(attribute(item, "offsets"))
		if c.shape, hasShape = sizes(attribute(item, "sizes")); !hasCorner || !hasShape || !c.liesWithin(shape) {
			return bounds.Corruptf("a chunk of shape %v at %v is out of range for shape %v", c.shape, c.corner, shape)
		}
		c.bytes, _ = format.ByteSize(e.dtype, c.shape) // empty, or no larger than the tensor
		if err := m.locate(e, c); err != nil {
			return err
		}
	}
	return nil
}

// liesWithin accepts an empty chunk anywhere. A rank that gets no rows may have one.
func (c *chunk) liesWithin(shape []int64) bool {
	if len(c.corner) != len(shape) || len(c.shape) != len(shape) {
		return false
	}
	for axis, length := range shape {
		if c.corner[axis] < 0 || c.shape[axis] < 0 || c.shape[axis] > length-c.corner[axis] {
			return slices.Contains(c.shape, 0)
		}
	}
	return true
}

// locate adds a chunk to its entry, with its range.
func (m metadata) locate(e *entry, c chunk) error {
	info := m.storage[keyOf(e.name, c.corner)]
	file, hasFile := attribute(info, "relative_path").(string)
	if err := m.spend(e.name); err != nil {
		return err
	} else if err := m.spend(file); err != nil {
		return err
	}
	var hasOffset, hasLength bool
	c.offset, hasOffset = attribute(info, "offset").(int64)
	c.length, hasLength = attribute(info, "length").(int64)
	switch c.file = path.Clean(file); {
	case info == nil && !e.isValue && c.bytes == 0:
		return nil
	case info == nil:
		return bounds.Corruptf("no file is given for the chunk at %v", c.corner)
	case !hasFile || !hasOffset || !hasLength:
		return fmt.Errorf("its range is a %.80s, which only its own StorageReader knows: %w", className(info), format.ErrUnsupported)
	case !fs.ValidPath(c.file) || c.file == "." || strings.ContainsRune(c.file, 0):
		return bounds.Corruptf("%q is not a file within the checkpoint's folder", file)
	case min(c.offset, c.length) < 0 || max(c.offset, c.length) > maxOffset:
		return bounds.Corruptf("%d bytes at offset %d are out of range", c.length, c.offset)
	}
	for i, transform := range items(attribute(info, "transform_descriptors")) {
		if c.codec = format.Zstd; transform != zstdTransform || i > 0 {
			name, _ := transform.(string)
			e.skipReason = fmt.Sprintf("stored through the extension %.80q", name)
			break
		}
	}
	e.chunks = append(e.chunks, c)
	return nil
}

// dtypeOrSkipReason reads a TensorProperties, whose state is a tuple or a dictionary.
func dtypeOrSkipReason(properties pickle.Value) (format.DType, string) {
	dtype, layout := attribute(properties, "dtype"), attribute(properties, "layout")
	if object, ok := properties.(*pickle.Object); ok && len(items(object.State)) > 1 {
		dtype, layout = items(object.State)[0], items(object.State)[1]
	}
	if call, ok := layout.(*pickle.Object); ok && len(call.Args) == 1 && call.Args[0] != "torch.strided" {
		name, _ := call.Args[0].(string)
		return format.Invalid, fmt.Sprintf("a tensor of layout %.40s", name)
	}
	global, _ := dtype.(pickle.Global)
	if known, ok := format.DTypeNamed(global.Name); ok && known.Kind() != format.KindPacked {
		return known, ""
	}
	return format.Invalid, fmt.Sprintf("a tensor of type %.40q", global)
}
