package export

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf8"

	"ndfs/format"
	"ndfs/internal/extent"
	"ndfs/internal/typecodes"
	"ndfs/internal/view"
)

const (
	lengthBytes = 8 // of the header's length, which starts the file
	metadataKey = "__metadata__"
	// dataAlignment is more than any type needs, and suits vector loads.
	dataAlignment = 64
	// maxHeaderBytes is the most that the safetensors library reads.
	maxHeaderBytes = 100_000_000
)

type headerEntry struct {
	DType   string   `json:"dtype"`
	Shape   []int64  `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

func layoutSafetensors(c Contents) (extent.Extent, error) {
	if err := checkDistinct(c.Tensors); err != nil {
		return extent.Extent{}, err
	}
	tensors := alignedOrder(c)
	parts := make([]extent.Extent, 1+len(tensors))
	for i, t := range tensors {
		var err error
		if parts[1+i], err = t.open(view.Raw); err != nil {
			return extent.Extent{}, err
		}
	}
	header, err := safetensorsHeader(tensors, c.Metadata)
	if err != nil {
		return extent.Extent{}, err
	}
	parts[0] = extent.Bytes(header)
	return join(parts...)
}

// alignedOrder puts the widest types first, since the format allows no padding.
// The order of a stream is its sender's to choose.
func alignedOrder(c Contents) []Tensor {
	if c.streamed {
		return c.Tensors
	}
	return slices.SortedStableFunc(slices.Values(c.Tensors), func(a, b Tensor) int {
		return cmp.Compare(alignment(b), alignment(a))
	})
}

func alignment(t Tensor) int64 {
	if t.View.DType().Kind() == format.KindPacked {
		return 1
	}
	return t.View.DType().Size()
}

func safetensorsHeader(tensors []Tensor, metadata json.RawMessage) ([]byte, error) {
	header := append(make([]byte, lengthBytes), '{')
	texts, err := asStrings(metadata)
	if err != nil {
		return nil, err
	}
	if _, ok := texts["format"]; !ok {
		texts["format"] = "pt" // transformers and huggingface_hub refuse a file without it
	}
	header = appendField(header, metadataKey, texts)
	var offset int64
	for _, t := range tensors {
		dtype, ok := typecodes.Safetensors.Code(t.View.DType().String())
		if !ok {
			return nil, t.refuseType("safetensors")
		}
		if endsWithinAByte(t.View) {
			return nil, t.refuse("safetensors cannot hold shape %v of %s, which ends within a byte", t.View.Shape(), t.View.DType())
		}
		if t.Name == metadataKey || !utf8.ValidString(t.Name) {
			return nil, t.refuse("safetensors cannot hold that name")
		}
		end := offset + t.View.Bytes()
		shape := append([]int64{}, t.View.Shape()...) // never null
		header, offset = appendField(header, t.Name, headerEntry{dtype, shape, [2]int64{offset, end}}), end
	}
	for header = append(header, '}'); len(header)%dataAlignment != 0; {
		header = append(header, ' ')
	}
	length := len(header) - lengthBytes
	if length > maxHeaderBytes {
		return nil, fmt.Errorf("the header needs %d bytes, and safetensors allows %d", length, maxHeaderBytes)
	}
	binary.LittleEndian.PutUint64(header, uint64(length))
	return header, nil
}

// appendField adds to an open JSON object a value that is sure to marshal.
func appendField(object []byte, name string, value any) []byte {
	if object[len(object)-1] != '{' {
		object = append(object, ',')
	}
	key, _ := json.Marshal(name)
	text, _ := json.Marshal(value)
	return append(append(append(object, key...), ':'), text...)
}

// asStrings leaves strings as they are, and gives other values as their JSON.
func asStrings(metadata json.RawMessage) (map[string]string, error) {
	fields, err := fieldsOf(metadata)
	texts := make(map[string]string, len(fields))
	for key, value := range fields {
		text := string(value)
		if value[0] == '"' {
			_ = json.Unmarshal(value, &text) // decoded once already
		}
		texts[key] = text
	}
	return texts, err
}
