package torch

import (
	"iter"
	"strings"

	"ndfs/format/internal/pickle"
)

// classOf returns the name of the class or function that is called, as Python 3
// spells it.
func classOf(call *pickle.Object) string {
	// dill, with which YOLO has saved, gets the built-in classes through a function.
	if loaded, ok := call.Callable.(*pickle.Object); ok && nameOf(loaded.Callable) == "dill._dill._load_type" {
		if name, ok := at(loaded.Args, 0).(string); ok {
			return "builtins." + strings.ToValidUTF8(name, "?")
		}
	}
	name := nameOf(call.Callable)
	if rest, ok := strings.CutPrefix(name, "__builtin__."); ok {
		return "builtins." + rest
	}
	return name
}

func nameOf(class pickle.Value) string {
	if global, ok := class.(pickle.Global); ok {
		return strings.ToValidUTF8(global.String(), "?")
	}
	return "an unnamed class"
}

// callOf returns the call that a value is, or an empty one.
func callOf(value pickle.Value) *pickle.Object {
	if call, ok := value.(*pickle.Object); ok {
		return call
	}
	return &pickle.Object{}
}

// globalOf returns the class or constant that a value names, or an empty one.
func globalOf(value pickle.Value) pickle.Global {
	global, _ := value.(pickle.Global)
	return global
}

// itemsOf returns the items of a tuple or list, and nil for anything else.
func itemsOf(value pickle.Value) []pickle.Value {
	switch value := value.(type) {
	case *pickle.Tuple:
		return value.Items
	case *pickle.List:
		return value.Items
	}
	return nil
}

// at returns items[i], or nil if there are too few items. A pickle may leave out
// arguments that have defaults.
func at(items []pickle.Value, i int) pickle.Value {
	if i >= len(items) {
		return nil
	}
	return items[i]
}

// lookup returns the value under a key, or nil.
func lookup(entries []pickle.Entry, key string) pickle.Value {
	for _, entry := range entries {
		if entry.Key == key {
			return entry.Value
		}
	}
	return nil
}

// numbered returns items under their positions.
func numbered(items []pickle.Value) []pickle.Entry {
	entries := make([]pickle.Entry, len(items))
	for i, item := range items {
		entries[i] = pickle.Entry{Key: int64(i), Value: item}
	}
	return entries
}

// isCollection reports whether a value, as the pickle has it, is no tensor but may
// hold one.
func isCollection(value pickle.Value) bool {
	switch value.(type) {
	case *pickle.Tuple, *pickle.List, *pickle.Dict, *pickle.Object:
		return !isTensor(value)
	}
	return false
}

// children yields all the values that a value of the pickle refers to.
func children(value pickle.Value) iter.Seq[pickle.Value] {
	lists, dict := [][]pickle.Value{itemsOf(value)}, &pickle.Dict{}
	switch value := value.(type) {
	case *pickle.Dict:
		dict = value
	case *pickle.Object:
		lists, dict = [][]pickle.Value{{value.Callable, value.State}, value.Args, value.Items}, &value.Dict
		if value.Keywords != nil {
			lists[0] = append(lists[0], value.Keywords)
		}
	}
	return func(yield func(pickle.Value) bool) {
		for _, list := range lists {
			for _, item := range list {
				if !yield(item) {
					return
				}
			}
		}
		for _, entry := range dict.Entries {
			if !yield(entry.Key) || !yield(entry.Value) {
				return
			}
		}
	}
}
