package torch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"ndfs/format"
	"ndfs/format/internal/pickle"
)

// flattener walks the values of a pickle. It lists tensors and skipped values
// under their dotted paths. It writes plain values (numbers, strings and the like)
// as JSON, with their nesting.
type flattener struct {
	*interpreter
	out  contents
	path []byte
	json []byte
	open map[pickle.Value]bool // the collections on the path
	// within is the innermost object on the path, if any.
	within *object
	// cycles counts the references that led back to where the walk had been.
	cycles int
	// entered has the objects that were listed. One that has a cycle within it is listed
	// only once, since the paths through such a graph can be too many to follow.
	entered map[*object]entered
	asides  []aside
}

func flatten(root pickle.Value, r *interpreter) (*contents, error) {
	f := &flattener{
		interpreter: r, out: contents{source: r.source},
		open: make(map[pickle.Value]bool), entered: make(map[*object]entered),
	}
	if err := f.visitRoot(root); err != nil {
		return nil, err
	}
	f.out.metadata = f.json
	if r.script != nil {
		f.asides = append(f.asides, aside{"CONSTANTS.", r.script.constants, constantReason})
	}
	return &f.out, f.warnOfAsides()
}

// visitRoot presents the saved value as a dictionary. The keys of a list are its
// positions, and a single value gets the key format.LoneName.
func (f *flattener) visitRoot(root pickle.Value) error {
	interpreted, err := f.interpret(root)
	if err != nil {
		return err
	}
	if inner, ok := interpreted.(attributed); ok {
		interpreted = inner.base
	}
	switch interpreted.(type) {
	case *pickle.Dict, *object:
		f.out.named = true
		_, err = f.visit(root)
	case *pickle.List, *pickle.Tuple:
		_, err = f.dict(root, numbered(itemsOf(interpreted)))
	default:
		_, err = f.dict(&pickle.Dict{}, []pickle.Entry{{Key: format.LoneName, Value: root}})
	}
	return err
}

// name returns the current path. That of the saved value itself is format.LoneName.
func (f *flattener) name() string {
	if len(f.open) == 0 {
		return format.LoneName
	}
	return string(f.path)
}

// prefix returns what comes before the keys of the value at the current path.
func (f *flattener) prefix() string {
	if len(f.open) == 0 {
		return ""
	}
	return string(f.path) + "."
}

// charge takes cost from the budget, and fails if any limit has been passed.
func (f *flattener) charge(cost int) error {
	switch {
	case len(f.json) > format.MaxHeaderBytes:
		return fmt.Errorf("more than %d bytes of metadata: %w", format.MaxHeaderBytes, format.ErrLimit)
	case len(f.out.listed) > format.MaxTensors:
		return fmt.Errorf("more than %d tensors: %w", format.MaxTensors, format.ErrLimit)
	case len(f.path) > format.MaxNameBytes:
		return fmt.Errorf("a name of more than %d bytes, starting %.40q: %w", format.MaxNameBytes, f.path, format.ErrLimit)
	}
	return f.interpreter.charge(cost)
}

// interpret adds the current path to an error.
func (f *flattener) interpret(value pickle.Value) (pickle.Value, error) {
	interpreted, err := f.interpreter.interpret(value)
	if err != nil && !errors.Is(err, errTooOften) {
		err = fmt.Errorf("tensor %q: %w", cmp.Or(string(f.path), format.LoneName), err)
	}
	return interpreted, err
}

// visit handles the value at the current path, and reports whether it wrote any JSON.
func (f *flattener) visit(value pickle.Value) (bool, error) {
	interpreted, err := f.interpret(value)
	if err != nil {
		return false, err
	}
	return f.visitAs(value, interpreted)
}

func (f *flattener) visitAs(value, interpreted pickle.Value) (bool, error) {
	switch interpreted := interpreted.(type) {
	case *tensor:
		return false, f.addTensor(interpreted)
	case skip:
		return false, f.skip(interpreted)
	case *storageRef:
		return false, f.skip(skip{reason: "a storage without a tensor"})
	case pickle.Bytes:
		return false, f.skip(byteString)
	case *object:
		return f.object(value, interpreted)
	case attributed:
		return f.attributed(value, interpreted)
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
	for _, part := range append([]*tensor{t}, t.parts...) {
		if part.storage != nil && part.storage.firstTensor == nil {
			part.storage.firstTensor = &name
		}
	}
	// Only storages that the file keeps apart from the pickle have a type.
	keyed := f.within == nil && t.isOrdinary() && t.storage.dtype != format.Invalid
	f.out.listed = append(f.out.listed, listed{t, name, keyed})
	if err := f.warn(name, t.warning); err != nil {
		return err
	}
	return f.charge(entryCost*(1+len(t.parts)) + len(name) + 16*len(t.Shape))
}

func (f *flattener) skip(what skip) error {
	f.out.skipped = append(f.out.skipped, format.Skipped{Name: f.name(), Reason: what.reason, NoTensor: what.noTensor})
	return f.charge(entryCost + len(f.path) + len(what.reason))
}

const cycleReason = "a reference to a collection that holds it"

// skipCycle skips a collection that is being listed already, so no tensor is lost.
func (f *flattener) skipCycle() error {
	f.cycles++
	return f.skip(skip{reason: cycleReason, noTensor: true})
}

// warn adds a warning, unless reason is empty.
func (f *flattener) warn(name, reason string) error {
	if reason == "" {
		return nil
	}
	f.out.warnings = append(f.out.warnings, format.Warning{Name: name, Reason: reason})
	return f.charge(entryCost + len(name) + len(reason))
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
		if err := f.appendKeyAt(i, entries[i].Key); err != nil {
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
		return false, f.skipCycle()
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
