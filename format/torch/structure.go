package torch

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"path"
	"slices"
	"strconv"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/pickle"
	"ndfs/internal/nested"
)

const (
	// maxStructureBytes leaves room for the tensors in a message of the daemon's socket.
	maxStructureBytes = format.MaxHeaderBytes / 4
	// maxBytesValue is the longest string of bytes that a structure holds.
	maxBytesValue = 64 << 10
)

// nester walks the values of a pickle once more, after its tensors have been listed, and
// writes them in the form of package nested. It also enters objects that hold no tensor.
type nester struct {
	*interpreter
	json []byte
	// positions has those places of each tensor in the container that the walk has yet to meet.
	positions map[*tensor][]int
	open      map[pickle.Value]bool // the collections on the path
	inObject  bool
	// cycles counts the references that led back to where the walk had been. An object
	// with one within it is cyclic, and is written only once.
	cycles int
	cyclic map[pickle.Value]bool
}

// structureOf fails only if the file cannot be read. Its tensors are sound by now, so any
// other trouble is reported to those who ask for the structure.
func structureOf(root pickle.Value, all []listed, r *interpreter) (json.RawMessage, error) {
	n := &nester{
		interpreter: r, positions: make(map[*tensor][]int, len(all)),
		open: make(map[pickle.Value]bool), cyclic: make(map[pickle.Value]bool),
	}
	for position, entry := range keyedLast(all) {
		n.positions[entry.tensor] = append(n.positions[entry.tensor], position)
	}
	err := n.visit(root)
	if isRefusal(err) {
		return nested.Structure{Error: err.Error()}.JSON(), nil
	}
	return nested.Structure{Value: n.json}.JSON(), err
}

func isRefusal(err error) bool {
	return errors.Is(err, format.ErrLimit) || errors.Is(err, format.ErrCorrupt) || errors.Is(err, format.ErrUnsupported)
}

// put writes text, and fails if a limit has been passed.
func (n *nester) put(text string) error {
	n.json = append(n.json, text...)
	if len(n.json) > maxStructureBytes {
		return bounds.Limit(uint64(len(n.json)), maxStructureBytes, "bytes of nested values")
	}
	return n.charge(len(text))
}

func (n *nester) write(value any) error {
	encoded, _ := json.Marshal(value) // of strings, bytes and finite numbers
	return n.put(string(encoded))
}

func (n *nester) visit(value pickle.Value) error {
	if data, ok := bytesOf(value); ok {
		return n.bytes(data)
	}
	interpreted, err := n.interpret(value)
	if err != nil {
		return err
	}
	var attributes []pickle.Entry
	if inner, ok := interpreted.(attributed); ok {
		interpreted, attributes = inner.base, inner.attributes.entries
	}
	call := callOf(value)
	switch interpreted := interpreted.(type) {
	case *tensor:
		return n.tensor(interpreted, call)
	case *storageRef:
		return n.put("null") // it is among the skipped
	case skip:
		return n.skipped(call, interpreted, attributes)
	case *object:
		return n.object(value, interpreted)
	case *pickle.Dict:
		return n.dict(value, slices.Concat(interpreted.Entries, attributes))
	case *pickle.List, *pickle.Tuple:
		items := itemsOf(interpreted)
		return n.collection(value, sequenceKind(call, interpreted), len(items), func(i int) error { return n.visit(items[i]) })
	case string:
		if classOf(call) == "torch.device" {
			return n.write([]any{"device", interpreted})
		}
	}
	return n.plain(interpreted)
}

func (n *nester) plain(value pickle.Value) error {
	switch value := value.(type) {
	case string:
		return n.write(nested.Text(value))
	case *big.Int:
		return n.write([]any{"int", value.Text(16)}) // Python refuses a long decimal number
	case float64:
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return n.write([]any{"float", floatText(value)})
		}
	case pickle.Global:
		if _, isType := format.DTypeNamed(value.Name); value.Module == "torch" && (isType || strings.HasPrefix(value.Name, "q")) {
			return n.write([]any{"dtype", value.Name})
		}
	}
	return n.put(string(appendJSON(nil, value)))
}

// bytesOf is payloadOf for a value that may be a string instead.
func bytesOf(value pickle.Value) (payload, bool) {
	blob, isBlob := value.(*pickle.Blob)
	if _, isText := value.(string); isText || isBlob && blob.Text {
		return payload{}, false
	}
	return payloadOf(value)
}

func (n *nester) bytes(p payload) error {
	if blob, ok := p.value.(*pickle.Blob); ok && blob.Length > maxBytesValue {
		return n.write(nested.Missing("a string of bytes that takes more than 64 KiB"))
	}
	data, err := n.source.head(p, maxBytesValue)
	if err != nil {
		return err
	}
	return n.write([]any{"bytes", append([]byte{}, data...)})
}

func (n *nester) tensor(t *tensor, call *pickle.Object) error {
	positions := n.positions[t]
	if len(positions) == 0 {
		return n.write(nested.Missing("a tensor that is not listed"))
	} else if len(positions) > 1 {
		n.positions[t] = positions[1:]
	}
	if strings.HasPrefix(globalOf(call.Callable).Module, "numpy.") {
		return n.put(`["array",` + strconv.Itoa(positions[0]) + "]")
	}
	return n.put(`["tensor",` + strconv.Itoa(positions[0]) + "]")
}

// skipped writes what it can of a value that the container lists as skipped.
func (n *nester) skipped(call *pickle.Object, what skip, attributes []pickle.Entry) error {
	switch class := classOf(call); {
	case len(attributes) > 0:
		return n.dict(call, attributes)
	case !what.noTensor:
		return n.put("null")
	case !what.instance:
		return n.write(nested.Missing(what.reason))
	case class == "builtins.complex" && len(call.Args) == 2:
		return n.collection(call, "complex", 2, func(i int) error { return n.visit(call.Args[i]) })
	case strings.HasPrefix(class, "pathlib.") && strings.HasSuffix(class, "Path"):
		var parts []string
		for _, part := range call.Args {
			parts = append(parts, keyText(part))
			if err := n.charge(len(parts[len(parts)-1])); err != nil {
				return err
			}
		}
		return n.plain(path.Join(parts...))
	case class == "torch.torch_version.TorchVersion":
		return n.plain(keyText(at(call.Args, 0)))
	}
	entries, err := n.fields(call)
	if err != nil {
		return err
	}
	return n.object(call, &object{class: classOf(call), entries: entries})
}

// object writes an object as a dictionary. One that is over a limit is left out, and then
// costs half of the budget, as it does in a listing.
func (n *nester) object(self pickle.Value, o *object) error {
	if n.inObject {
		return n.enter(self, o)
	}
	written, budget := len(n.json), n.budget
	n.inObject = true
	err := n.enter(self, o)
	if n.inObject = false; !isRefusal(err) {
		return err
	}
	n.json, n.budget = n.json[:written], budget/2
	return n.write(nested.Missing(fmt.Sprintf("an instance of %s: %.200v", o.class, err)))
}

func (n *nester) enter(self pickle.Value, o *object) (err error) {
	if n.cyclic[self] && !o.module {
		n.cycles++
		return n.write(nested.Missing("a further reference to an object that is part of a cycle"))
	}
	entries, cycles := o.entries, n.cycles
	if o.module {
		if entries, err = n.stateDict(nil, "", []*object{o}); err != nil {
			return err
		}
	}
	err = n.dict(self, entries)
	n.cyclic[self] = n.cycles > cycles
	return err
}

// stateDict appends the entries of the last of a line of modules, and those of its
// children under dotted keys.
func (n *nester) stateDict(entries []pickle.Entry, prefix string, line []*object) ([]pickle.Entry, error) {
	if len(line) > format.MaxNesting {
		return nil, errTooDeep
	}
	for _, entry := range line[len(line)-1].entries {
		key := prefix + keyText(entry.Key)
		value, err := n.interpret(entry.Value)
		if err != nil {
			return nil, err
		}
		if child, ok := value.(*object); !ok || !child.module {
			entries = append(entries, pickle.Entry{Key: key, Value: entry.Value})
		} else if !slices.Contains(line, child) {
			entries, err = n.stateDict(entries, key+".", append(line, child))
		}
		if err := errors.Join(err, n.charge(2*visitCost+len(key))); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func (n *nester) dict(self pickle.Value, entries []pickle.Entry) error {
	kind, call := "dict", callOf(self)
	var before []pickle.Value
	if class := classOf(call); class == "collections.OrderedDict" || class == "collections.Counter" {
		kind = strings.TrimPrefix(class, "collections.")
		// load_state_dict takes the version of each module from this attribute.
		attributes, _ := n.attributes(call.State)
		if versions := lookup(attributes, "_metadata"); versions != nil {
			kind, before = "state_dict", []pickle.Value{versions}
		}
	}
	return n.collection(self, kind, len(before)+2*len(entries), func(i int) error {
		if i -= len(before); i < 0 {
			return n.visit(before[0])
		} else if i%2 == 0 {
			return n.key(i/2, entries[i/2].Key)
		}
		return n.visit(entries[i/2].Value)
	})
}

// key writes the key of the i-th entry. A dictionary cannot be a key, so an object is
// named instead, with the position that keeps it apart from others of its class.
func (n *nester) key(i int, key pickle.Value) error {
	if ok, err := n.isPlainKey(key, 0); err != nil {
		return err
	} else if ok {
		return n.visit(key)
	}
	if holds, err := n.holdsTensor(key); err != nil {
		return err
	} else if holds && n.inObject {
		return n.plain(int64(i)) // as in the names of the tensors beneath it
	}
	return n.plain(fmt.Sprintf("<%s %d>", classOf(callOf(key)), i))
}

func (n *nester) isPlainKey(key pickle.Value, depth int) (bool, error) {
	if depth > format.MaxNesting {
		return false, errTooDeep
	}
	if data, ok := bytesOf(key); ok {
		blob, isBlob := data.value.(*pickle.Blob)
		return !isBlob || blob.Length <= maxBytesValue, nil
	}
	interpreted, err := n.interpret(key)
	switch interpreted := interpreted.(type) {
	case nil, bool, int64, *big.Int, float64, string, pickle.Global:
		return true, err
	case *pickle.List, *pickle.Tuple:
		if kind := sequenceKind(callOf(key), interpreted); kind != "tuple" && kind != "frozenset" && kind != "Size" {
			break
		}
		for _, item := range itemsOf(interpreted) {
			if ok, err := n.isPlainKey(item, depth+1); !ok || err != nil {
				return false, err
			}
		}
		return true, nil
	}
	return false, err
}

func sequenceKind(call *pickle.Object, sequence pickle.Value) string {
	switch class := classOf(call); class {
	case "builtins.set", "builtins.frozenset", "torch.Size":
		return class[strings.IndexByte(class, '.')+1:]
	}
	if tuple, ok := sequence.(*pickle.Tuple); ok && tuple.Set {
		return "frozenset"
	} else if ok {
		return "tuple"
	} else if sequence.(*pickle.List).Set {
		return "set"
	}
	return "list"
}

// collection writes its kind, and then calls item to write each of count items.
func (n *nester) collection(self pickle.Value, kind string, count int, item func(int) error) error {
	if n.open[self] {
		n.cycles++
		return n.write(nested.Missing(cycleReason))
	}
	if len(n.open) == format.MaxNesting {
		return errTooDeep
	}
	n.open[self] = true
	defer delete(n.open, self)
	n.json = append(append(append(n.json, `["`...), kind...), '"')
	for i := range count {
		n.json = append(n.json, ',')
		if err := item(i); err != nil {
			return err
		}
	}
	return n.put("]")
}
