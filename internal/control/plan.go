package control

import (
	"cmp"
	"context"
	"fmt"

	"ndfs/accel"
	"ndfs/internal/tree"
	"ndfs/internal/view"
)

// plan is a selection's listing, and the packing of the tensors that must be copied.
type plan struct {
	selection *tree.Selection
	listing
	packing
}

func newPlan(selection *tree.Selection) *plan {
	p := &plan{selection: selection, listing: listing{Named: selection.Named, Tensors: make([]entry, len(selection.Tensors))}}
	firsts := make(map[string]int, len(selection.Tensors))
	for i, t := range selection.Tensors {
		dtype, shape := t.View.Array()
		p.Tensors[i] = entry{Name: []byte(t.Name), DType: dtype.String(), Shape: append([]int64{}, shape...)}
		if first, tied := firsts[t.Identity]; tied {
			p.Tensors[i].SameAs = &first
		} else {
			firsts[t.Identity] = i
		}
	}
	return p
}

// pack gives a place to each tensor that is neither tied nor mapped.
func (p *plan) pack() error {
	for i, t := range p.selection.Tensors {
		e := &p.Tensors[i]
		if e.SameAs != nil || e.Mapping != nil {
			continue
		}
		data, err := t.View.Open(view.Raw, p.selection.Locate)
		if err == nil {
			e.At, err = p.add(data)
		}
		if err != nil {
			return fmt.Errorf("tensor %q: %w", t.Name, err)
		}
	}
	return nil
}

// checkedFeed is feed, and fails if the source changed meanwhile: that is then the cause of any other failure.
func (p *plan) checkedFeed(ctx context.Context, put func([]accel.Range) error) error {
	err := p.feed(ctx, put)
	return cmp.Or(p.selection.Check(), err)
}
