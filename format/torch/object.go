package torch

import (
	"slices"

	"ndfs/format/internal/pickle"
)

// instance interprets a call of a class that has no rule of its own.
func (r *interpreter) instance(call *pickle.Object) (pickle.Value, error) {
	if r.script != nil {
		if module, err := r.scriptModule(call); module != nil || err != nil {
			return module, err
		}
	}
	class := classOf(call)
	if holds, err := r.holdsTensor(call); !holds {
		return skip{reason: "an instance of " + class, noTensor: true, instance: true}, err
	}
	if module, err := r.module(call); module != nil || err != nil {
		return module, err
	}
	if class == scriptObject {
		return &object{class: class, entries: r.stateEntries(unpackScriptObject(call))}, nil
	}
	entries, err := r.fields(call)
	return &object{class: class, entries: entries}, err
}

// fields returns all that the pickle gives an object. That is the items of a tuple or
// a list under their positions, the entries of a dictionary, and the attributes.
func (r *interpreter) fields(call *pickle.Object) ([]pickle.Entry, error) {
	items, state := slices.Concat(call.Args, call.Items), call.State
	var named []pickle.Entry
	if call.Keywords != nil {
		named = call.Keywords.Entries
	}
	if _, isCall := call.Callable.(*pickle.Object); isCall {
		if holds, err := r.holdsTensor(call.Callable); err != nil {
			return nil, err
		} else if holds {
			named = slices.Concat(named, []pickle.Entry{{Key: "__class__", Value: call.Callable}})
		}
	}
	// A dictionary that allows d.key is often its own __dict__.
	if state == call {
		state = nil
	}
	if _, isAttributes := r.attributes(state); !isAttributes && len(items) > 0 {
		state = &pickle.Dict{Entries: []pickle.Entry{{Key: "state", Value: state}}}
	}
	named = slices.Concat(named, r.stateEntries(state))
	entries := withoutRepeats(call.Entries, numbered(items), named)
	return entries, r.charge(2 * visitCost * (len(call.Entries) + len(items) + len(named)))
}

// withoutRepeats joins the entries of a dictionary with the arguments and attributes
// that are not the same again. Many subclasses of dict keep each entry twice.
func withoutRepeats(entries, arguments, attributes []pickle.Entry) []pickle.Entry {
	isEntry, isValue := make(map[pickle.Entry]bool, len(entries)), make(map[pickle.Value]bool, len(entries))
	for _, entry := range entries {
		isEntry[entry], isValue[entry.Value] = true, true
	}
	arguments = slices.DeleteFunc(arguments, func(e pickle.Entry) bool { return isValue[e.Value] })
	attributes = slices.DeleteFunc(attributes, func(e pickle.Entry) bool { return isEntry[e] })
	return slices.Concat(arguments, entries, attributes)
}

// attributes reads a state as Python does for a class without __setstate__: it is a
// dictionary, or a pair of that and the slots. The result must not be changed.
func (r *interpreter) attributes(state pickle.Value) (entries []pickle.Entry, ok bool) {
	if pair, ok := state.(*pickle.Tuple); ok && len(pair.Items) == 2 {
		attributes, hasAttributes := r.entries(pair.Items[0])
		slots, hasSlots := r.entries(pair.Items[1])
		return slices.Concat(attributes, slots), hasSlots && (hasAttributes || pair.Items[0] == nil)
	}
	entries, ok = r.entries(state)
	return entries, ok || state == nil
}

// stateEntries returns the attributes in a state, or else whatever __getstate__ gave.
func (r *interpreter) stateEntries(state pickle.Value) []pickle.Entry {
	if attributes, ok := r.attributes(state); ok {
		return attributes
	}
	if items := itemsOf(state); items != nil {
		r.spend(len(items))
		return numbered(items)
	}
	return []pickle.Entry{{Key: "state", Value: state}}
}

// entries returns those of a dict or an OrderedDict. It charges for a pass over them.
func (r *interpreter) entries(value pickle.Value) ([]pickle.Entry, bool) {
	dict, ok := value.(*pickle.Dict)
	if call, isCall := value.(*pickle.Object); isCall && classOf(call) == "collections.OrderedDict" {
		dict, _ = r.dictOf(call)
		ok = dict != nil
	}
	if !ok {
		return nil, false
	}
	r.spend(len(dict.Entries))
	return dict.Entries, true
}

// withAttributes adds to a value those attributes in its state that hold tensors. The
// others are PyTorch's own notes, such as the _metadata of a state_dict().
func (r *interpreter) withAttributes(base, state pickle.Value) (pickle.Value, error) {
	if state == nil {
		return base, nil
	}
	attributes, err := r.withTensors(r.stateEntries(state))
	if inner, ok := base.(attributed); ok {
		base, attributes = inner.base, slices.Concat(inner.attributes.entries, attributes)
		r.spend(len(attributes))
	}
	if dict, ok := base.(*pickle.Dict); ok && len(attributes) > 0 {
		attributes = withoutRepeats(dict.Entries, nil, attributes)[len(dict.Entries):]
		r.spend(len(dict.Entries))
	}
	if len(attributes) == 0 {
		return base, err
	}
	return attributed{base, &object{class: "attributes", entries: attributes}}, err
}
