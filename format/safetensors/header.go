package safetensors

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"ndfs/format"
	"ndfs/format/internal/bounds"
)

const (
	metadataKey = "__metadata__"
	// chunkBytes is large enough to read most headers at once, and small enough that
	// a corrupt length wastes little memory.
	chunkBytes = 4 << 20
)

type entry struct {
	DType   string `json:"dtype"`
	Shape   sizes  `json:"shape"`
	Offsets sizes  `json:"data_offsets"`
}

// sizes is a list of integers whose length is checked before it is decoded, so
// that a huge list allocates nothing.
type sizes []int64

func (s *sizes) UnmarshalJSON(text []byte) error {
	if err := bounds.Limit(uint64(bytes.Count(text, []byte(",")))+1, format.MaxRank, "axes (rank)"); err != nil {
		return err
	}
	return json.Unmarshal(text, (*[]int64)(s))
}

// readHeader sets the container's metadata, and calls add for each tensor.
func readHeader(file io.ReaderAt, length int64, container *format.Container, add func(string, *entry) error) error {
	text := &chunkReader{file: file, next: lengthBytes, end: lengthBytes + length}
	err := decodeHeader(json.NewDecoder(text), container, add)
	switch {
	case text.failure != nil:
		return text.failure
	case err == nil, errors.Is(err, format.ErrCorrupt), errors.Is(err, format.ErrLimit):
		return err
	}
	return bounds.Corruptf("the JSON header is damaged: %v", err)
}

func decodeHeader(decoder *json.Decoder, container *format.Container, add func(string, *entry) error) error {
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return errors.New("expected an object")
	}
	seen := map[string]bool{}
	for decoder.More() {
		name, err := decodeName(decoder, seen)
		if err != nil {
			return err
		}
		if name == metadataKey {
			if container.Metadata, err = decodeMetadata(decoder); err != nil {
				return fmt.Errorf("%s: %w", metadataKey, err)
			}
			continue
		}
		var e entry
		if err = decoder.Decode(&e); err == nil {
			err = add(name, &e)
		}
		if err != nil {
			return fmt.Errorf("tensor %q: %w", name, err)
		}
	}
	if _, err := decoder.Token(); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("expected only spaces after the object")
	}
	return nil
}

func decodeName(decoder *json.Decoder, seen map[string]bool) (string, error) {
	token, err := decoder.Token()
	if err != nil {
		return "", err
	}
	name, _ := token.(string)
	if err := bounds.Limit(uint64(len(name)), format.MaxNameBytes, "bytes of name"); err != nil {
		return "", err
	}
	if seen[name] {
		return "", bounds.Corruptf("the header names %q twice", name)
	}
	seen[name] = true
	return name, bounds.Limit(uint64(len(seen)), format.MaxTensors, "tensors")
}

func decodeMetadata(decoder *json.Decoder) (json.RawMessage, error) {
	var metadata map[string]string
	if err := decoder.Decode(&metadata); err != nil || len(metadata) == 0 {
		return nil, err
	}
	return json.Marshal(metadata)
}

// chunkReader reads a range in large pieces. It keeps a read error in failure, so
// that the caller can tell it from an error in the JSON.
type chunkReader struct {
	file      io.ReaderAt
	next, end int64
	chunk     []byte
	failure   error
}

func (r *chunkReader) Read(p []byte) (int, error) {
	if len(r.chunk) == 0 {
		if r.next == r.end || r.failure != nil {
			return 0, io.EOF
		}
		chunk := make([]byte, min(chunkBytes, r.end-r.next))
		if r.failure = bounds.ReadAt(r.file, chunk, r.next); r.failure != nil {
			return 0, r.failure
		}
		r.chunk, r.next = chunk, r.next+int64(len(chunk))
	}
	n := copy(p, r.chunk)
	r.chunk = r.chunk[n:]
	return n, nil
}
