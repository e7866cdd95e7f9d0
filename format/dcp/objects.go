package dcp

import (
	"ndfs/format"
	"ndfs/format/internal/pickle"
)

// maxAttributes bounds a search of an object's state. No class here has half as many.
const maxAttributes = 32

// attribute returns nil unless v is an object that has it.
func attribute(v pickle.Value, name string) pickle.Value {
	if object, ok := v.(*pickle.Object); ok {
		if state, ok := object.State.(*pickle.Dict); ok {
			for _, entry := range state.Entries[:min(len(state.Entries), maxAttributes)] {
				if key, _ := entry.Key.(string); key == name {
					return entry.Value
				}
			}
		}
	}
	return nil
}

// className leaves out the module, which has changed between releases.
func className(v pickle.Value) string {
	if object, ok := v.(*pickle.Object); ok {
		class, _ := object.Callable.(pickle.Global)
		return class.Name
	}
	return ""
}

// items returns nil unless v is a tuple or a list.
func items(v pickle.Value) []pickle.Value {
	switch v := v.(type) {
	case *pickle.Tuple:
		return v.Items
	case *pickle.List:
		return v.Items
	}
	return nil
}

// sizes reads a torch.Size, or a sequence that a custom planner put in its place.
func sizes(v pickle.Value) ([]int64, bool) {
	if object, ok := v.(*pickle.Object); ok && len(object.Args) == 1 {
		v = object.Args[0]
	}
	_, isTuple := v.(*pickle.Tuple)
	_, isList := v.(*pickle.List)
	if !isTuple && !isList || len(items(v)) > format.MaxRank {
		return nil, false
	}
	numbers := make([]int64, len(items(v)))
	for i, item := range items(v) {
		var ok bool
		if numbers[i], ok = item.(int64); !ok {
			return nil, false
		}
	}
	return numbers, true
}
