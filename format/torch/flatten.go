package torch

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"

	"ndfs/format"
	"ndfs/format/internal/pickle"
)

// A pickle can refer to one value many times, so a small file could expand into
// more than memory holds. The walk therefore has a budget, in approximate bytes
// of memory, which grows with the pickle's size.
const (
	baseBudget    = 32 << 20
	budgetPerByte = 64
	maxBudget     = 2 << 30

	visitCost = 16
	entryCost = 160 // a tensor, or a skipped value
)

// contents holds the values of a pickle in the form of a container.
type contents struct {
	*format.Container
	backing []*storage // of each tensor
}

// flattener walks the values of a pickle. It lists tensors and skipped values
// under their dotted paths. It writes plain values (numbers, strings and the like)
// as JSON, with their nesting.
type flattener struct {
	contents
	path   []byte
	json   []byte
	open   map[pickle.Value]bool // the collections on the path
	budget int64
}

func flatten(root pickle.Value, pickleBytes int64) (*contents, error) {
	f := &flattener{
		contents: contents{Container: &format.Container{Format: formatName}},
		open:     make(map[pickle.Value]bool),
		budget:   min(baseBudget+budgetPerByte*pickleBytes, maxBudget),
	}
	interpreted, err := f.interpret(root)
	if err != nil {
		return nil, err
	}
	entries, named := topLevel(interpreted)
	if _, err := f.dict(root, entries); err != nil {
		return nil, err
	}
	if len(f.json) > len("{}") {
		f.Metadata = f.json
	}
	f.Named = named
	for i := 0; !f.Named && i < len(f.Tensors); i++ {
		f.Named = f.Tensors[i].Name != format.LoneName && f.Tensors[i].Name != strconv.Itoa(i)
	}
	return &f.contents, nil
}

// topLevel presents the saved value as a dictionary. The keys of a list are its
// positions, and a single value gets the key format.LoneName.
func topLevel(root pickle.Value) (entries []pickle.Entry, named bool) {
	switch root := root.(type) {
	case *pickle.Dict:
		return root.Entries, true
	case *pickle.List, *pickle.Tuple:
		for i, item := range itemsOf(root) {
			entries = append(entries, pickle.Entry{Key: int64(i), Value: item})
		}
		return entries, false
	}
	return []pickle.Entry{{Key: format.LoneName, Value: root}}, false
}

// charge takes cost from the budget, and fails if any limit has been passed.
func (f *flattener) charge(cost int) error {
	switch f.budget -= int64(cost); {
	case f.budget < 0:
		return fmt.Errorf("the pickle repeats its values so often that they cannot be listed: %w", format.ErrLimit)
	case len(f.json) > format.MaxHeaderBytes:
		return fmt.Errorf("more than %d bytes of metadata: %w", format.MaxHeaderBytes, format.ErrLimit)
	case len(f.Tensors) > format.MaxTensors:
		return fmt.Errorf("more than %d tensors: %w", format.MaxTensors, format.ErrLimit)
	case len(f.path) > format.MaxNameBytes:
		return fmt.Errorf("a name of more than %d bytes, starting %.40q: %w", format.MaxNameBytes, f.path, format.ErrLimit)
	}
	return nil
}

var errTooDeep = fmt.Errorf("values nested more than %d deep: %w", format.MaxNesting, format.ErrLimit)

// interpret applies interpretCall until the value is no longer a call.
func (f *flattener) interpret(value pickle.Value) (pickle.Value, error) {
	for range format.MaxNesting {
		if err := f.charge(visitCost); err != nil {
			return nil, err
		}
		call, ok := value.(*pickle.Object)
		if !ok {
			return value, nil
		}
		var err error
		if value, err = interpretCall(call); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", cmp.Or(string(f.path), format.LoneName), err)
		}
	}
	return nil, errTooDeep
}

// visit handles the value at the current path, and reports whether it wrote any JSON.
func (f *flattener) visit(value pickle.Value) (bool, error) {
	interpreted, err := f.interpret(value)
	if err != nil {
		return false, err
	}
	switch interpreted := interpreted.(type) {
	case *tensor:
		return false, f.addTensor(interpreted)
	case skipReason:
		return false, f.skip(interpreted)
	case *storageRef:
		return false, f.skip("a storage without a tensor")
	case pickle.Bytes:
		return false, f.skip(byteString)
	case *pickle.Dict:
		return f.dict(value, interpreted.Entries)
	case *pickle.List, *pickle.Tuple:
		return f.list(value, itemsOf(interpreted))
	default:
		return true, f.write(interpreted)
	}
}

func (f *flattener) addTensor(t *tensor) error {
	name := string(f.path)
	if t.storage.firstTensor == nil {
		t.storage.firstTensor = &name
	}
	t.Name = name
	f.Tensors, f.backing = append(f.Tensors, t.Tensor), append(f.backing, t.storage)
	return f.charge(entryCost + len(name) + 16*len(t.Shape))
}

func (f *flattener) skip(what skipReason) error {
	f.Skipped = append(f.Skipped, format.Skipped{Name: string(f.path), Reason: string(what)})
	return f.charge(entryCost + len(f.path) + len(what))
}

func (f *flattener) write(plain pickle.Value) error {
	before := len(f.json)
	f.json = appendJSON(f.json, plain)
	return f.charge(len(f.json) - before)
}

// dict visits a dictionary. Its JSON omits each key that has no plain value
// beneath it.
func (f *flattener) dict(self pickle.Value, entries []pickle.Entry) (bool, error) {
	return f.collection(self, "{}", len(entries), func(i int) (bool, error) {
		start, keyAt := len(f.json), len(f.path)
		if err := f.appendKey(entries[i].Key, 0); err != nil {
			return false, err
		}
		if err := f.write(string(f.path[keyAt:])); err != nil {
			return false, err
		}
		f.json = append(f.json, ':')
		wrote, err := f.visit(entries[i].Value)
		if !wrote {
			f.json = f.json[:start]
		}
		return wrote, err
	})
}

// list visits a list. Its JSON has null for each item that holds no plain value,
// so that the other items keep their positions.
func (f *flattener) list(self pickle.Value, items []pickle.Value) (bool, error) {
	return f.collection(self, "[]", len(items), func(i int) (bool, error) {
		f.path = strconv.AppendInt(f.path, int64(i), 10)
		wrote, err := f.visit(items[i])
		if !wrote {
			f.json = append(f.json, "null"...)
		}
		return wrote, err
	})
}

// collection calls child n times. Each call extends the path, writes its JSON and
// reports whether it found a plain value. If the collection is not empty and no
// child found one, collection removes the JSON again and returns false.
func (f *flattener) collection(self pickle.Value, brackets string, n int, child func(int) (bool, error)) (bool, error) {
	if f.open[self] {
		return false, f.skip("a reference to a collection that holds it")
	}
	if len(f.open) == format.MaxNesting {
		return false, errTooDeep
	}
	if len(f.open) > 0 {
		f.path = append(f.path, '.')
	}
	f.open[self] = true
	defer delete(f.open, self)
	start, prefix, anyPlain := len(f.json), len(f.path), n == 0
	f.json = append(f.json, brackets[0])
	for i := range n {
		f.path = f.path[:prefix]
		before := len(f.json)
		wrote, err := child(i)
		if err != nil {
			return false, err
		}
		if len(f.json) > before {
			f.json = append(f.json, ',')
		}
		anyPlain = anyPlain || wrote
	}
	f.json = append(bytes.TrimSuffix(f.json, []byte(",")), brackets[1])
	if !anyPlain {
		f.json = f.json[:start]
	}
	return anyPlain, nil
}

// appendKey extends the path with a key, much as Python's str spells it.
func (f *flattener) appendKey(key pickle.Value, depth int) error {
	key, err := f.interpret(key)
	if err != nil {
		return err
	}
	if tuple, ok := key.(*pickle.Tuple); ok {
		return f.appendTupleKey(tuple, depth+1)
	}
	text := keyText(key)
	f.path = append(f.path, text[:min(len(text), format.MaxNameBytes+1)]...)
	return f.charge(len(text))
}

func (f *flattener) appendTupleKey(key *pickle.Tuple, depth int) error {
	if depth > format.MaxNesting {
		return errTooDeep
	}
	f.path = append(f.path, '(')
	for i, item := range key.Items {
		if i > 0 {
			f.path = append(f.path, ", "...)
		}
		if err := f.appendKey(item, depth); err != nil {
			return err
		}
	}
	f.path = append(f.path, ')')
	return nil
}
