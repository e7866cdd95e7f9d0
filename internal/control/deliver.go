package control

import (
	"context"
	"os"
	"slices"

	"ndfs/internal/packing"
	"ndfs/internal/tree"
	"ndfs/internal/wire"
)

// deliver answers load and share.
func (s *session) deliver(ctx context.Context, selection *tree.Selection) error {
	plan := packing.NewPlan(selection)
	if s.Op == wire.OpShare {
		if err := plan.Share(ctx, s.sendMappings); err != nil {
			return err
		}
	}
	if err := plan.Pack(); err != nil {
		return err
	}
	if err := s.sendListing(plan.Listing, selection); err != nil {
		return err
	}
	plan.AllowLongChunks(ctx)
	if err := plan.Feed(ctx, s.copyRanges); err != nil {
		return err
	}
	return s.send(wire.Event{Done: true})
}

func (s *session) sendListing(listing wire.Listing, selection *tree.Selection, files ...*os.File) error {
	if s.Nested {
		listing.Structure = selection.Structure()
	}
	return s.send(wire.Event{Listing: &listing}, files...)
}

func (s *session) sendMappings(bounds [][2]int64, files []*os.File) error {
	return s.send(wire.Event{Map: bounds}, files...)
}

// copyRanges returns once the client has copied the ranges.
func (s *session) copyRanges(ranges []packing.Range) error {
	var (
		event wire.Event
		files []*os.File
	)
	for _, r := range ranges {
		file := slices.Index(files, r.File)
		if file < 0 {
			file, files = len(files), append(files, r.File)
		}
		event.Copy = append(event.Copy, [4]int64{int64(file), r.Offset, r.Length, r.At})
	}
	reply, err := s.caller.Call(event, files...)
	reply.Close()
	return orClientLeft(err)
}
