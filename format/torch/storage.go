package torch

import (
	"fmt"
	"math"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/cursor"
	"ndfs/format/internal/pickle"
)

// maxKeyBytes is ample: PyTorch's keys are counters or addresses.
const maxKeyBytes = 256

// storageTypes gives the element type of each class of storage.
var storageTypes = map[string]format.DType{
	"BoolStorage":          format.Bool,
	"CharStorage":          format.Int8,
	"ShortStorage":         format.Int16,
	"IntStorage":           format.Int32,
	"LongStorage":          format.Int64,
	"ByteStorage":          format.Uint8,
	"HalfStorage":          format.Float16,
	"FloatStorage":         format.Float32,
	"DoubleStorage":        format.Float64,
	"BFloat16Storage":      format.BFloat16,
	"ComplexFloatStorage":  format.Complex64,
	"ComplexDoubleStorage": format.Complex128,
	"UntypedStorage":       format.Uint8,
	"_UntypedStorage":      format.Uint8,
	// Quantized tensors are skipped, but the sizes of their storages matter.
	"QInt8Storage":    format.Int8,
	"QInt32Storage":   format.Int32,
	"QUInt8Storage":   format.Uint8,
	"QUInt4x2Storage": format.Uint8,
	"QUInt2x4Storage": format.Uint8,
}

// storage is a run of bytes kept outside the pickle, which tensors are views of.
type storage struct {
	key   string
	dtype format.DType
	// at is where the bytes are. The pickle gives only the length; the zip or legacy
	// parser fills in the rest.
	at format.Span
	// firstTensor names the first tensor that uses the storage, for error messages.
	firstTensor *string
}

func (s *storage) String() string {
	if s.firstTensor != nil {
		return fmt.Sprintf("tensor %q", *s.firstTensor)
	}
	return fmt.Sprintf("storage %q", s.key)
}

// storageRef is one reference in the pickle to a storage, or to a part of it.
type storageRef struct {
	*storage
	dtype          format.DType
	offset, length int64 // in bytes
}

// checkpoint is a parsed pickle whose storages may not have been located yet.
type checkpoint struct {
	*contents
	storages map[string]*storage
	inOrder  []*storage
}

func readCheckpoint(in *cursor.Cursor) (*checkpoint, error) {
	c := &checkpoint{storages: make(map[string]*storage)}
	start := in.Pos()
	root, err := pickle.Load(in, c.resolve)
	if err != nil {
		return nil, err
	}
	c.contents, err = flatten(root, in.Pos()-start)
	return c, err
}

// resolve reads a persistent id, which is ("storage", class, key, device,
// elements[, part]) or, in a legacy file, ("module", class, file, source).
func (c *checkpoint) resolve(id pickle.Value) (pickle.Value, error) {
	fields := itemsOf(id)
	if at(fields, 0) == "module" {
		return at(fields, 1), nil
	}
	class, isClass := at(fields, 1).(pickle.Global)
	key, isKey := at(fields, 2).(string)
	if at(fields, 0) != "storage" || !isClass || !isKey || len(key) > maxKeyBytes {
		return nil, bounds.Corruptf("expected a reference to a storage, found another persistent id")
	}
	dtype, known := storageTypes[class.Name]
	if !known {
		return nil, fmt.Errorf("storage class %q: %w", class, format.ErrUnsupported)
	}
	length, ok := byteCount(at(fields, 4), dtype)
	if !ok {
		return nil, bounds.Corruptf("storage %q has an impossible size", key)
	}
	ref := &storageRef{storage: c.storage(key, dtype, length), dtype: dtype, length: length}
	if part := itemsOf(at(fields, 5)); part != nil {
		var hasOffset, hasLength bool
		ref.offset, hasOffset = byteCount(at(part, 1), dtype)
		ref.length, hasLength = byteCount(at(part, 2), dtype)
		ok = hasOffset && hasLength
	}
	if !ok || ref.offset+ref.length > ref.at.Length {
		return nil, bounds.Corruptf("a part of storage %q is out of range of its %d bytes", key, ref.at.Length)
	}
	return ref, nil
}

// storage returns the storage with the given key. The first reference to a key
// sets its type and length.
func (c *checkpoint) storage(key string, dtype format.DType, length int64) *storage {
	if c.storages[key] == nil {
		c.storages[key] = &storage{key: key, dtype: dtype, at: format.Span{Length: length}}
		c.inOrder = append(c.inOrder, c.storages[key])
	}
	return c.storages[key]
}

// byteCount converts a number of elements to bytes. It limits the result so that
// the sum of a few such counts cannot overflow.
func byteCount(elements pickle.Value, dtype format.DType) (int64, bool) {
	n, ok := elements.(int64)
	if !ok || n < 0 || n > math.MaxInt64/4/dtype.Size() {
		return 0, false
	}
	return n * dtype.Size(), true
}

// container returns the finished index. Every storage must have been located.
func (c *checkpoint) container(bigEndian bool) *format.Container {
	for i, storage := range c.backing {
		tensor := &c.Tensors[i]
		tensor.Data.Member = storage.at.Member
		tensor.Data.Offset += storage.at.Offset
		tensor.BigEndian = bigEndian && tensor.DType.Size() > 1
	}
	markTiedTensors(c.Tensors)
	return c.Container
}

// markTiedTensors sets SameAs on each tensor that is the same view of the same
// bytes as an earlier one.
func markTiedTensors(tensors []format.Tensor) {
	type identity struct {
		data   format.Span
		dtype  format.DType
		layout string
	}
	uses := make(map[string]int, len(tensors))
	for i := range tensors {
		uses[tensors[i].Name]++
	}
	first := make(map[identity]string, len(tensors))
	for i := range tensors {
		t := &tensors[i]
		id := identity{t.Data, t.DType, fmt.Sprint(t.Shape, t.Strides)}
		t.SameAs = first[id]
		// SameAs must be unambiguous, so it never gives a name that two tensors share.
		if t.SameAs == "" && t.Data.Length > 0 && uses[t.Name] == 1 {
			first[id] = t.Name
		}
	}
}
