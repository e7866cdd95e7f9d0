package torch

import (
	"strconv"

	"ndfs/format"
	"ndfs/format/internal/pickle"
)

// appendKeyAt extends the path with the key of the i-th entry of a dictionary. An
// optimizer keeps its state under its parameters, which have no text. So within an
// object, such a key is replaced by its position.
func (f *flattener) appendKeyAt(i int, key pickle.Value) error {
	holds, err := f.holdsTensor(key)
	if err != nil {
		return err
	}
	if holds && f.within != nil {
		f.path = strconv.AppendInt(f.path, int64(i), 10)
	} else if err := f.appendKey(key, 0); err != nil || !holds {
		return err
	}
	return f.setAside(string(f.path)+".", []pickle.Entry{{Key: "key", Value: key}}, keyReason)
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
