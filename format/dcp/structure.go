package dcp

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/pickle"
	"ndfs/format/torch"
	"ndfs/internal/nested"
)

const (
	// maxGap bounds the items that all lists together may lack, since null is written for each.
	maxGap = 1 << 10
	// failureCost is what a value that cannot be read takes from maxRunBytes. That bounds
	// how many can use up the whole budget of a pickle.
	failureCost = 1 << 20
)

// pathOf returns the keys and positions that led to an entry before the state dict was
// flattened. Unless they spell its name, the name is its only key.
func pathOf(name string, saved pickle.Value) []pickle.Value {
	path, rest := items(saved), "."+name
	for i, step := range path {
		text, ok := step.(string)
		if position, isPosition := step.(int64); isPosition && position >= 0 && i > 0 {
			text, ok = strconv.FormatInt(position, 10), true
		}
		if !ok || i == format.MaxNesting || !strings.HasPrefix(rest, ".") || !strings.HasPrefix(rest[1:], text) {
			return []pickle.Value{name}
		}
		rest = rest[1+len(text):]
	}
	if rest != "" {
		return []pickle.Value{name}
	}
	return path
}

// branch is a dictionary or a list of the state dict, or else a leaf, which has only value.
type branch struct {
	keys     []pickle.Value
	children map[pickle.Value]*branch
	value    any
}

// add reports false if the path clashes with an earlier one.
func (b *branch) add(path []pickle.Value, value any) bool {
	_, isPosition := path[0].(int64)
	if len(b.keys) > 0 {
		if _, isList := b.keys[0].(int64); isList != isPosition {
			return false
		}
	}
	child := b.children[path[0]]
	if child != nil {
		return len(path) > 1 && child.children != nil && child.add(path[1:], value)
	}
	if child = (&branch{value: value}); len(path) > 1 {
		child = &branch{children: make(map[pickle.Value]*branch)}
		child.add(path[1:], value)
	}
	b.keys, b.children[path[0]] = append(b.keys, path[0]), child
	return true
}

// nested returns the branch in the form of package nested. gaps is how many more items
// the lists may lack. A list that lacks more becomes a dictionary.
func (b *branch) nested(gaps *int64) any {
	if b.children == nil {
		return b.value
	}
	last := int64(-1)
	for _, key := range b.keys {
		if position, ok := key.(int64); ok {
			last = max(last, position)
		}
	}
	if lacking := last - int64(len(b.keys)-1); last >= 0 && lacking <= *gaps {
		*gaps -= lacking
		list := make([]any, last+2)
		for _, key := range b.keys {
			list[key.(int64)+1] = b.children[key].nested(gaps)
		}
		list[0] = "list"
		return list
	}
	dict := []any{"dict"}
	for _, key := range b.keys {
		child := b.children[key].nested(gaps)
		if text, ok := key.(string); ok {
			key = nested.Text(text)
		}
		dict = append(dict, key, child)
	}
	return dict
}

// structure puts each entry where it was in the state dict. values has those that are not
// tensors, as far as they could be read.
func (c *Checkpoint) structure(skipped []format.Skipped, values map[string]json.RawMessage) json.RawMessage {
	leaves := make(map[string]any, len(c.entries))
	var s nested.Structure
	for _, entry := range skipped {
		if value, ok := values[entry.Name]; ok && (entry.Reason == plainReason || entry.Reason == suspectReason) {
			leaves[entry.Name] = value
			if !entry.NoTensor {
				s.Restored = append(s.Restored, entry.Name)
			}
		} else if entry.NoTensor {
			leaves[entry.Name] = nested.Missing("a pickled value that is over a limit")
		}
	}
	for position := range c.Tensors {
		leaves[c.Tensors[position].Name] = []any{"tensor", position}
	}
	root := &branch{children: make(map[pickle.Value]*branch)}
	for _, e := range c.entries {
		if !root.add(e.path, leaves[e.name]) {
			return nested.Structure{Error: "the place of " + strconv.Quote(e.name) + " clashes with that of an earlier entry"}.JSON()
		}
	}
	s.Value, _ = json.Marshal(root.nested(new(int64(maxGap)))) // of plain values and sound JSON
	return s.JSON()
}

// valueOf returns what a torch.save holds, or nil. The elements of its tensors go into the
// result, since the checkpoint does not list those. A NumPy generator's state has one.
func valueOf(saved []byte) json.RawMessage {
	container, err := torch.Parse(bytes.NewReader(saved), int64(len(saved)))
	var s nested.Structure
	if err != nil || json.Unmarshal(container.Structure, &s) != nil || s.Value == nil ||
		slices.ContainsFunc(container.Skipped, func(s format.Skipped) bool { return !s.NoTensor }) {
		return nil
	}
	placed, room := make(map[int64]bool), int64(maxValueBytes)
	value, err := nested.MapTensors(s.Value, func(tensor []any) any {
		position, _ := tensor[1].(json.Number).Int64()
		t := &container.Tensors[position]
		if room -= t.Data.Length + t.Bytes(); room < 0 {
			room = -1
			return nil
		}
		data, ok := elementsOf(t, container.Members, saved)
		if !ok {
			room = -1
		}
		placed[position] = true
		return []any{"elements", tensor[0], t.DType.String(), append([]int64{}, t.Shape...), t.Strides, data}
	})
	if err != nil || room < 0 || len(placed) < len(container.Tensors) {
		return nil
	}
	return value
}

// elementsOf returns the stored bytes of a dense, little-endian tensor in an archive whose
// members are not compressed.
func elementsOf(t *format.Tensor, members []format.Member, saved []byte) ([]byte, bool) {
	if t.BigEndian || t.Sparse != nil || t.Quantization != nil || t.Placement != nil || t.DType.Kind() == format.KindPacked {
		return nil, false
	}
	if t.Data.Length == 0 || t.Data.Member == 0 { // every byte of an archive's tensors lies in a member
		return []byte{}, t.Data.Length == 0
	}
	member := &members[t.Data.Member-1]
	if member.Codec == format.Literal {
		return []byte(member.Literal[t.Data.Offset:][:t.Data.Length]), true
	}
	start, err := member.Locate(bytes.NewReader(saved), int64(len(saved)))
	if err != nil {
		return nil, false
	}
	data := saved[start:][:member.StoredSize]
	if member.Codec == format.Latin1 {
		var decoded []byte
		for _, character := range string(data) {
			if character > 0xff {
				return nil, false
			}
			decoded = append(decoded, byte(character))
		}
		data = decoded
	}
	if int64(len(data)) != member.Size {
		return nil, false
	}
	return data[t.Data.Offset:][:t.Data.Length], true
}
