package torch

import (
	"cmp"
	"errors"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/pickle"
)

const (
	stateReason  = "a tensor that is not in its module's state_dict(), and so is left out"
	packedReason = "a quantized weight that is not in its TorchScript module's state_dict(), and so is left out; " +
		"save the model's state_dict() before you script it"
	constantReason = "a tensor that is a constant of the TorchScript code, and so is left out; " +
		"save the model's state_dict() before you freeze or trace it"
	keyReason = "a tensor that is the key of a dictionary"
)

// aside holds values whose tensors are not listed, but named in warnings.
type aside struct {
	prefix  string
	entries []pickle.Entry
	reason  string
}

func (f *flattener) setAside(prefix string, entries []pickle.Entry, reason string) error {
	if len(entries) == 0 {
		return nil
	}
	f.asides = append(f.asides, aside{prefix, entries, reason})
	return f.charge(entryCost + len(prefix))
}

// warnOfAsides names each tensor that was set aside, unless it is also listed. It
// looks at each value once, under its shortest path, so cycles do no harm.
func (f *flattener) warnOfAsides() error {
	if len(f.asides) == 0 {
		return nil
	}
	seen := make(map[pickle.Value]bool, len(f.out.listed))
	for _, entry := range f.out.listed {
		seen[entry.view()] = true
	}
	for i := 0; i < len(f.asides); i++ {
		group := f.asides[i]
		for position, entry := range group.entries {
			f.path = append(f.path[:0], group.prefix...)
			err := f.warnOfAside(position, entry, group.reason, seen)
			if errors.Is(err, format.ErrLimit) {
				f.out.warnings = append(f.out.warnings, format.Warning{
					Name: group.prefix + "*", Reason: "further tensors that are not listed cannot be named: " + err.Error(),
				})
				return nil
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *flattener) warnOfAside(position int, entry pickle.Entry, reason string, seen map[pickle.Value]bool) error {
	holds, err := f.holdsTensor(entry.Value)
	if err != nil {
		return err
	}
	if err := f.appendKeyAt(position, entry.Key); err != nil || !holds || seen[entry.Value] {
		return err
	}
	seen[entry.Value] = true
	value, err := f.interpret(entry.Value)
	if err != nil {
		return err
	}
	name := string(f.path)
	var within []pickle.Entry
	if inner, ok := value.(attributed); ok {
		value, within = inner.base, inner.attributes.entries
	}
	if err := f.setAside(name+".", within, reason); err != nil {
		return err
	}
	switch value := value.(type) {
	case *tensor:
		if seen[value.view()] {
			return nil
		}
		seen[value.view()] = true
	case *object:
		if _, listed := f.entered[value]; listed {
			return nil
		}
		return cmp.Or(f.setAside(name+".", value.entries, reason), f.setAside(name+".", value.aside, reason))
	case *pickle.Dict:
		return f.setAside(name+".", value.Entries, reason)
	case *pickle.List, *pickle.Tuple:
		items := itemsOf(value)
		return cmp.Or(f.charge(2*visitCost*len(items)), f.setAside(name+".", numbered(items), reason))
	}
	if f.script != nil && strings.Contains(name, "_packed_params") {
		reason = packedReason
	}
	return f.warn(name, reason)
}

// view returns a value that is equal for tensors over the same bytes of a storage.
func (t *tensor) view() pickle.Value {
	type view struct {
		*storage
		format.Span
	}
	if t.storage == nil {
		t = t.parts[0]
	}
	return view{t.storage, t.Data}
}
