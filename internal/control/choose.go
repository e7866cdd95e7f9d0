package control

import (
	"context"
	"fmt"
	"io/fs"
	"strconv"

	"ndfs/internal/errkind"
	"ndfs/internal/packing"
	"ndfs/internal/tree"
	"ndfs/internal/wire"
)

// deliverChosen lists a selection, and delivers the views of it that the client then
// chooses. The selection stays open in between, so the listing and all the bytes belong
// to one version.
func (s *session) deliverChosen(ctx context.Context, selection *tree.Selection) error {
	reply, err := s.caller.Call(wire.Event{Listing: &packing.NewPlan(selection).Listing})
	if err != nil {
		return orClientLeft(err)
	}
	reply.Close()
	var choice wire.Choice
	if err := reply.Decode(&choice); err != nil {
		return errkind.Mark(err, fs.ErrInvalid)
	}
	chosen := *selection
	if chosen.Tensors, err = viewsOf(selection.Tensors, choice); err != nil {
		return errkind.Mark(err, fs.ErrInvalid)
	}
	return s.deliver(ctx, &chosen)
}

func viewsOf(listed []tree.Selected, choice wire.Choice) ([]tree.Selected, error) {
	views := make([]tree.Selected, len(choice.Views))
	for i, wanted := range choice.Views {
		if wanted.Tensor < 0 || wanted.Tensor >= len(listed) {
			return nil, fmt.Errorf("the client chose tensor %d of %d", wanted.Tensor, len(listed))
		}
		t := listed[wanted.Tensor]
		// Each view has a destination of its own, so none counts as tied to another.
		views[i] = tree.Selected{Name: t.Name, View: t.View, Identity: strconv.Itoa(i)}
		for _, op := range wanted.Ops {
			var err error
			if views[i].View, err = views[i].View.Apply(op); err != nil {
				return nil, fmt.Errorf("tensor %q: %w", t.Name, err)
			}
		}
	}
	return views, nil
}
