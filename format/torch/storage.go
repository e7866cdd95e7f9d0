package torch

import (
	"fmt"
	"math"

	"ndfs/format"
	"ndfs/format/internal/bounds"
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
	"QInt8Storage":         format.Int8,
	"QInt32Storage":        format.Int32,
	"QUInt8Storage":        format.Uint8,
	// The size of these counts bytes; see packedStorages.
	"QUInt4x2Storage": format.Uint8,
	"QUInt2x4Storage": format.Uint8,
}

// storage is a run of bytes that tensors are views of.
type storage struct {
	key   string
	dtype format.DType
	// at is where the bytes are. For a storage outside the pickle, the pickle gives only
	// the length, and the zip or legacy parser fills in the rest.
	at        format.Span
	bigEndian bool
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
	class          string
	dtype          format.DType
	offset, length int64 // in bytes
}

// part returns a reference to count elements, which start at the element first.
func (ref storageRef) part(first, count pickle.Value) (*storageRef, error) {
	offset, hasOffset := byteCount(first, ref.dtype)
	length, hasLength := byteCount(count, ref.dtype)
	if !hasOffset || !hasLength || offset+length > ref.length {
		return nil, bounds.Corruptf("a part of storage %q is out of range of its %d bytes", ref.key, ref.length)
	}
	ref.offset, ref.length = ref.offset+offset, length
	return &ref, nil
}

// storageTable holds the storages that one pickle refers to.
type storageTable struct {
	byKey   map[string]*storage
	inOrder []*storage
}

// resolve reads a persistent id, which is ("storage", class, key, device,
// elements[, part]) or, in a legacy file, ("module", class, file, source).
func (t *storageTable) resolve(id pickle.Value) (pickle.Value, error) {
	fields := itemsOf(id)
	if at(fields, 0) == "module" {
		return at(fields, 1), nil
	}
	class, isClass := at(fields, 1).(pickle.Global)
	key, isKey := at(fields, 2).(string)
	if at(fields, 0) != "storage" || !isClass || !isKey || len(key) > maxKeyBytes {
		return nil, bounds.Corruptf("expected a reference to a storage, found another persistent id")
	}
	ref, err := t.refer(key, class, at(fields, 4))
	if part := itemsOf(at(fields, 5)); part != nil && err == nil {
		return ref.part(at(part, 1), at(part, 2))
	}
	return ref, err
}

// refer returns a reference to the first elements of the storage with the given key.
// The first reference to a key sets its type and length.
func (t *storageTable) refer(key string, class pickle.Global, elements pickle.Value) (*storageRef, error) {
	dtype, known := storageTypes[class.Name]
	if !known {
		return nil, fmt.Errorf("storage class %q: %w", class, format.ErrUnsupported)
	}
	length, ok := byteCount(elements, dtype)
	if !ok {
		return nil, bounds.Corruptf("storage %q has an impossible size", key)
	}
	s := t.byKey[key]
	if s == nil {
		if t.byKey == nil {
			t.byKey = make(map[string]*storage)
		}
		s = &storage{key: key, dtype: dtype, at: format.Span{Length: length}}
		t.byKey[key], t.inOrder = s, append(t.inOrder, s)
	}
	return storageRef{storage: s, class: class.Name, dtype: dtype, length: s.at.Length}.part(int64(0), elements)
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
