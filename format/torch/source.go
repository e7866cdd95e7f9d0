package torch

import (
	"encoding/binary"
	"fmt"
	"io"
	"unicode/utf8"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/pickle"
)

// source is the place of a pickle. It makes storages of the bytes that the pickle
// holds itself, such as the elements of a NumPy array.
type source struct {
	// ReaderAt has the bytes of a pickle.Blob at its Offset.
	io.ReaderAt
	// member is the Span.Member under which those offsets hold too.
	member int32
	// start is where offset 0 lies in the file. It is unset if compressed is set.
	start      int64
	compressed bool

	// members are those of the archive, and then those that storages need.
	members []format.Member
	// literal holds the bytes that lie nowhere in the file as they must be served.
	literal       []byte
	literalMember int32
}

// payload is a value of Python's type bytes.
type payload struct {
	// value is a string, a pickle.Bytes or a *pickle.Blob.
	value pickle.Value
	// latin1 is set if value is text with a character for each byte, which is how
	// protocol 2 stores bytes.
	latin1 bool
}

// payloadOf accepts each form that bytes have in a pickle, Python 2's str included.
func payloadOf(value pickle.Value) (payload, bool) {
	var latin1 bool
	if call, ok := value.(*pickle.Object); ok && classOf(call) == "builtins.bytearray" && len(call.Args) == 1 {
		value = call.Args[0]
	}
	if call, ok := value.(*pickle.Object); ok {
		switch class := classOf(call); {
		case class != "_codecs.encode" && class != "builtins.bytes" && class != "builtins.bytearray":
			return payload{}, false
		case len(call.Args) == 0:
			return payload{value: ""}, true
		case at(call.Args, 1) != "latin1" && at(call.Args, 1) != "latin-1":
			return payload{}, false
		}
		value, latin1 = call.Args[0], true
	}
	switch value.(type) {
	case string, pickle.Bytes, *pickle.Blob:
		return payload{value, latin1}, true
	}
	return payload{}, false
}

// head returns the bytes that the first n stored bytes of a payload decode to.
func (s *source) head(p payload, n int64) (head []byte, err error) {
	switch value := p.value.(type) {
	case string:
		head = []byte(value[:min(int64(len(value)), n)])
	case pickle.Bytes:
		head = []byte(value[:min(int64(len(value)), n)])
	case *pickle.Blob:
		head = make([]byte, min(value.Length, n))
		err = bounds.ReadAt(s, head, value.Offset)
	}
	if !p.latin1 || err != nil {
		return head, err
	}
	decoded := head[:0]
	for utf8.FullRune(head) {
		character, width := utf8.DecodeRune(head)
		if character > 0xff {
			return nil, bounds.Corruptf("expected bytes as Latin-1 text, found %q", character)
		}
		decoded, head = append(decoded, byte(character)), head[width:]
	}
	return decoded, nil
}

// storageOf returns a storage of a payload's bytes, of which there must be length.
func (r *interpreter) storageOf(p payload, length int64) (*storage, error) {
	s := r.source
	blob, isBlob := p.value.(*pickle.Blob)
	switch {
	case isBlob && !p.latin1:
		if blob.Length != length {
			return nil, wrongLength(length, blob.Length)
		}
		return &storage{at: format.Span{Member: s.member, Offset: blob.Offset, Length: length}}, nil
	case isBlob && !s.compressed:
		// Only decoding tells the exact length. A byte takes one or two.
		if length > blob.Length || 2*length < blob.Length {
			return nil, wrongLength(length, blob.Length)
		}
		s.members = append(s.members, format.Member{
			Name: fmt.Sprint("pickled bytes at ", blob.Offset), Codec: format.Latin1,
			Offset: s.start + blob.Offset, StoredSize: blob.Length, Size: length,
		})
		return &storage{at: format.Span{Member: int32(len(s.members)), Length: length}}, nil
	}
	data, err := s.head(p, format.MaxHeaderBytes)
	if err != nil {
		return nil, err
	}
	if int64(len(data)) != length {
		return nil, wrongLength(length, int64(len(data)))
	}
	return r.literal(data)
}

func wrongLength(needed, found int64) error {
	return bounds.Corruptf("needs %d bytes, the pickle holds %d", needed, found)
}

// literal returns a storage that the index itself holds.
func (r *interpreter) literal(data []byte) (*storage, error) {
	s := r.source
	if len(data) == 0 {
		return &storage{}, nil
	}
	if err := bounds.Limit(uint64(len(s.literal)+len(data)), format.MaxHeaderBytes, "bytes of small arrays"); err != nil {
		return nil, err
	}
	if s.literalMember == 0 {
		s.members = append(s.members, format.Member{Name: "pickled values", Codec: format.Literal})
		s.literalMember = int32(len(s.members))
	}
	at := format.Span{Member: s.literalMember, Offset: int64(len(s.literal)), Length: int64(len(data))}
	s.literal = append(s.literal, data...)
	return &storage{at: at}, r.charge(len(data))
}

// numbers returns a tensor of Python's floats or integers, or nil if any value does
// not suit dtype, which is Float32, Float64 or Int64.
func (r *interpreter) numbers(dtype format.DType, shape []int64, values ...pickle.Value) (*tensor, error) {
	var data []byte
	for _, value := range values {
		x, isFloat := value.(float64)
		n, isInteger := value.(int64)
		if isInteger {
			x = float64(n)
		}
		switch {
		case dtype == format.Int64 && isInteger:
			data, _ = binary.Append(data, binary.LittleEndian, n)
		case dtype == format.Int64 || !isFloat && !isInteger:
			return nil, nil
		case dtype == format.Float32:
			data, _ = binary.Append(data, binary.LittleEndian, float32(x))
		default:
			data, _ = binary.Append(data, binary.LittleEndian, x)
		}
	}
	stored, err := r.literal(data)
	return &tensor{Tensor: format.Tensor{DType: dtype, Shape: shape, Data: format.Span{Length: int64(len(data))}}, storage: stored}, err
}

// finish returns the container's members.
func (s *source) finish() []format.Member {
	if s.literalMember > 0 {
		member := &s.members[s.literalMember-1]
		member.Literal, member.Size = string(s.literal), int64(len(s.literal))
	}
	return s.members
}
