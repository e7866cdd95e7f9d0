package torch

import (
	"fmt"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/pickle"
)

// A pickle can refer to one value many times, so a small file could expand into
// more than memory holds. The work therefore has a budget, in approximate bytes
// of memory, which grows with the pickle's size.
const (
	baseBudget    = 32 << 20
	budgetPerByte = 64
	maxBudget     = 2 << 30

	visitCost = 16
	entryCost = 160 // a tensor, a skipped value or a warning
)

var (
	errTooDeep  = fmt.Errorf("values nested more than %d deep: %w", format.MaxNesting, format.ErrLimit)
	errTooOften = fmt.Errorf("the pickle repeats its values so often that they cannot be listed: %w", format.ErrLimit)
)

// interpreter says what the calls in a pickle would produce.
type interpreter struct {
	source *source
	// script is nil unless the pickle is that of a TorchScript archive.
	script *script
	budget int64
	depth  int
	// results keeps what each call gave, so that one call is always one value.
	results map[*pickle.Object]pickle.Value
	// holds keeps the answers of holdsTensor.
	holds map[pickle.Value]bool
}

func newInterpreter(src *source, script *script, pickleBytes int64) *interpreter {
	return &interpreter{
		source:  src,
		script:  script,
		budget:  min(baseBudget+budgetPerByte*min(pickleBytes, maxBudget), maxBudget),
		results: make(map[*pickle.Object]pickle.Value),
		holds:   make(map[pickle.Value]bool),
	}
}

// skip takes the place of a value that cannot be served, and describes it.
type skip struct {
	reason   string
	noTensor bool
	// instance is set for an object that has fields, and no tensor within them.
	instance bool
}

// object is an instance of a class, with tensors somewhere within it.
type object struct {
	class string
	// entries are listed. The tensors within aside are only named in warnings.
	entries, aside []pickle.Entry
	// module is set if entries is a state_dict().
	module  bool
	warning string
}

// attributed is a tensor, a dictionary or a skip, with attributes that hold tensors.
type attributed struct {
	base       pickle.Value
	attributes *object
}

// spend charges for n entries. The next call of charge reports a budget that is spent.
func (r *interpreter) spend(n int) { r.budget -= int64(2 * visitCost * n) }

// charge takes cost from the budget, and fails once that is spent.
func (r *interpreter) charge(cost int) error {
	if r.budget -= int64(cost); r.budget < 0 {
		return errTooOften
	}
	return nil
}

// interpret returns a value that is neither a call nor a blob. A call gives a *tensor,
// an *object, an attributed, a skip, a collection or a plain value.
func (r *interpreter) interpret(value pickle.Value) (pickle.Value, error) {
	if err := r.charge(visitCost); err != nil {
		return nil, err
	}
	if blob, ok := value.(*pickle.Blob); ok {
		return r.text(blob)
	}
	call, ok := value.(*pickle.Object)
	if !ok {
		return value, nil
	}
	if result, ok := r.results[call]; ok {
		return result, nil
	}
	if r.depth == format.MaxNesting {
		return nil, errTooDeep
	}
	r.depth++
	result, err := r.interpretCall(call)
	r.depth--
	if err == nil {
		r.results[call] = result
	}
	return result, err
}

// text reads a long string. Long bytes are never needed as a value.
func (r *interpreter) text(blob *pickle.Blob) (pickle.Value, error) {
	if !blob.Text && blob.Length > format.MaxNameBytes {
		return byteString, nil
	}
	if err := bounds.Limit(uint64(blob.Length), format.MaxHeaderBytes, "bytes of text"); err != nil {
		return nil, err
	}
	if err := r.charge(int(blob.Length)); err != nil {
		return nil, err
	}
	data, err := r.source.head(payload{value: blob}, blob.Length)
	if blob.Text {
		return string(data), err
	}
	return pickle.Bytes(data), err
}

// holdsTensor reports whether a tensor can be reached from a value. The values may
// have cycles, so it finds all that are new, and then goes back from the tensors.
// Each value is examined once, however often it is asked about.
func (r *interpreter) holdsTensor(root pickle.Value) (bool, error) {
	if !isCollection(root) {
		return isTensor(root), nil
	}
	if holds, known := r.holds[root]; known {
		return holds, nil
	}
	holders := map[pickle.Value][]pickle.Value{root: nil}
	var found []pickle.Value
	for pending := []pickle.Value{root}; len(pending) > 0; {
		value := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		for child := range children(value) {
			if err := r.charge(visitCost); err != nil {
				return false, err
			}
			if !isCollection(child) {
				if isTensor(child) {
					found = append(found, value)
				}
			} else if holds, known := r.holds[child]; holds {
				found = append(found, value)
			} else if !known {
				if _, seen := holders[child]; !seen {
					pending = append(pending, child)
				}
				holders[child] = append(holders[child], value)
			}
		}
	}
	for value := range holders {
		r.holds[value] = false
	}
	for len(found) > 0 {
		value := found[len(found)-1]
		if found = found[:len(found)-1]; !r.holds[value] {
			r.holds[value] = true
			found = append(found, holders[value]...)
		}
	}
	return r.holds[root], nil
}

// withTensors returns the entries whose values hold a tensor.
func (r *interpreter) withTensors(entries []pickle.Entry) (kept []pickle.Entry, err error) {
	for _, entry := range entries {
		holds, err := r.holdsTensor(entry.Value)
		if err != nil {
			return nil, err
		}
		if holds {
			kept = append(kept, entry)
		}
	}
	return kept, r.charge(visitCost * len(entries))
}
