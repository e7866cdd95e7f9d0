// Package nested describes how the values of a checkpoint were nested, as JSON.
//
// Null, a boolean, a number and a string stand for themselves. Any other value is an
// array that starts with its kind, such as ["tuple", 0.9, 0.99]. docs/saving.md lists the
// kinds, and python/ndfs/_nested.py writes them and builds the values.
package nested

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	version   = 1
	keyPrefix = "ndfs.nested.v"
)

// Key is the key of a nested save's metadata that holds its value, as JSON text.
var Key = keyPrefix + strconv.Itoa(version)

// IsKey reports whether a key of metadata is Key, or its like in another version.
func IsKey(key string) bool { return strings.HasPrefix(key, keyPrefix) }

// Structure is the content of .ndfs/structure.json.
type Structure struct {
	// Value is empty if the container has no nesting, or if Error says why it is not given.
	Value json.RawMessage `json:"value,omitempty"`
	Error string          `json:"error,omitempty"`
	// Restored names the skipped entries that Value holds whole, with their tensors.
	Restored []string `json:"restored,omitempty"`
}

// JSON returns the structure with its version.
func (s Structure) JSON() json.RawMessage {
	encoded, err := json.Marshal(struct {
		Version int `json:"version"`
		Structure
	}{version, s})
	if err != nil {
		return Structure{Error: "it is not valid JSON"}.JSON()
	}
	return encoded
}

// InMetadata returns the structure that a nested save has in its metadata.
func InMetadata(metadata json.RawMessage) (s Structure) {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(metadata, &fields) // an object, or empty
	if field, ok := fields[Key]; ok {
		var text string
		if json.Unmarshal(field, &text) != nil || text == "" {
			return Structure{Error: "the metadata key " + Key + " holds no text"}
		}
		return Structure{Value: json.RawMessage(text)}
	}
	for key := range fields {
		if IsKey(key) {
			s.Error = max(s.Error, "it was saved as "+key+", and this ndfs knows only "+Key+": upgrade ndfs")
		}
	}
	return s
}

// Text returns a string as a value. JSON has no form for one that is not UTF-8.
func Text(s string) any {
	if utf8.ValidString(s) {
		return s
	}
	return []any{"text", []byte(s)}
}

// Missing takes the place of a value that holds no tensor, and that cannot be given.
func Missing(reason string) any { return []any{"missing", reason} }

// MapTensors returns a value in which each tensor is replaced by what change makes of it.
// change gets the tensor's kind, its name or position, and any further items.
//
// If it returns nil, the tensor is removed, and so is a collection that loses all its
// tensors. In a sequence, null takes their place, so that the other items keep theirs.
func MapTensors(value json.RawMessage, change func(tensor []any) any) (json.RawMessage, error) {
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	var root any
	if err := decoder.Decode(&root); err != nil {
		return nil, err
	}
	root, _, _ = mapTensors(root, change)
	return json.Marshal(root)
}

// firstKey gives the position of the first key in each kind of dictionary.
var firstKey = map[string]int{"dict": 1, "OrderedDict": 1, "Counter": 1, "state_dict": 2}

// mapTensors also reports whether the value had tensors, and whether it still has.
func mapTensors(value any, change func([]any) any) (_ any, had, has bool) {
	items, _ := value.([]any)
	if len(items) < 2 {
		return value, false, false
	}
	kind, _ := items[0].(string)
	if slices.Contains([]string{"tensor", "array", "scalar"}, kind) {
		value = change(items)
		return value, true, value != nil
	}
	kept := items[:1]
	for i := 1; i < len(items); i++ {
		item, itemHad, itemHas := mapTensors(items[i], change)
		had, has = had || itemHad, has || itemHas
		if first, isDict := firstKey[kind]; isDict && itemHad && !itemHas && i > first && (i-first)%2 == 1 {
			kept = kept[:len(kept)-1] // its key
		} else {
			kept = append(kept, item)
		}
	}
	if had && !has {
		return nil, true, false
	}
	return kept, had, has
}
