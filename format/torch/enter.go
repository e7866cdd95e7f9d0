package torch

import (
	"cmp"
	"errors"
	"fmt"

	"ndfs/format"
	"ndfs/format/internal/pickle"
)

// entered says where an object was listed.
type entered struct {
	name   string
	cyclic bool
}

// attributed visits a value and then its attributes, which add nothing to the JSON.
func (f *flattener) attributed(self pickle.Value, value attributed) (bool, error) {
	path, cyclic := len(f.path), f.open[self]
	wrote, err := f.visitAs(self, value.base)
	if err != nil || cyclic {
		return wrote, err
	}
	f.path = f.path[:path]
	if _, isTensor := value.base.(*tensor); isTensor && f.within != nil && f.within.module {
		return false, f.setAside(f.prefix(), value.attributes.entries, stateReason)
	}
	written := len(f.json)
	_, err = f.object(self, value.attributes)
	f.json = f.json[:written]
	return wrote, err
}

// object visits an object. One that is over a limit is skipped, so that the rest of the
// file can still be read. It then costs half of the budget, which bounds the total work.
func (f *flattener) object(self pickle.Value, o *object) (bool, error) {
	if f.within != nil {
		return f.enter(self, o)
	}
	before, budget := *f, f.budget
	wrote, err := f.enter(self, o)
	if !errors.Is(err, format.ErrLimit) {
		return wrote, err
	}
	*f, f.budget = before, budget/2
	f.entered = make(map[*object]entered)
	return false, f.skip(skip{reason: fmt.Sprintf("an instance of %s: %.200v", o.class, err)})
}

func (f *flattener) enter(self pickle.Value, o *object) (bool, error) {
	name := f.name()
	if f.open[self] {
		return false, f.skipCycle()
	}
	if first := f.entered[o]; first.cyclic && !o.module {
		f.cycles++
		return false, f.warn(name, "the same object as "+first.name+", where its tensors are listed")
	}
	if err := cmp.Or(f.warn(name, o.warning), f.setAside(f.prefix(), o.aside, stateReason), f.charge(len(name))); err != nil {
		return false, err
	}
	outer, cycles, written := f.within, f.cycles, len(f.json)
	f.within = o
	wrote, err := f.dict(self, o.entries)
	f.within, f.entered[o] = outer, entered{name, f.cycles > cycles}
	// What is plain in a state_dict() only pads its packed weights.
	if o.module {
		f.json, wrote = f.json[:written], false
	}
	return wrote, err
}
