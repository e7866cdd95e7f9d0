package control

import (
	"context"
	"errors"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"ndfs/accel"
	"ndfs/internal/extent"
	"ndfs/internal/fdconn"
	"ndfs/internal/tree"
)

// pinsAtOnce lets the many small members of a remote archive be fetched side by side.
const pinsAtOnce = 32

// deliver answers load and share.
func deliver(ctx context.Context, session *session, selection *tree.Selection) error {
	p := newPlan(selection)
	if session.Op == opShare {
		if err := p.share(ctx, session); err != nil {
			return err
		}
	}
	if err := p.pack(); err != nil {
		return err
	}
	if err := session.send(event{Listing: &p.listing}); err != nil {
		return err
	}
	if err := p.checkedFeed(ctx, session.copyRanges); err != nil {
		return err
	}
	return session.send(event{Done: true})
}

// copyRanges returns once the client has copied them.
func (s *session) copyRanges(ranges []accel.Range) error {
	var (
		e     event
		files []*os.File
	)
	for _, r := range ranges {
		file := slices.Index(files, r.File)
		if file < 0 {
			file, files = len(files), append(files, r.File)
		}
		e.Copy = append(e.Copy, [4]int64{int64(file), r.Offset, r.Length, r.At})
	}
	reply, err := s.caller.Call(e, files...)
	reply.Close()
	return err
}

// pinned is where a tensor's stored bytes lie. Its file is nil if none holds them.
type pinned struct {
	file       *os.File
	start, end int64
}

// share sends the files that hold tensors as they are, and lists those tensors as mapped.
func (p *plan) share(ctx context.Context, session *session) error {
	var pins extent.Pins
	defer pins.Close()
	places, err := p.pinAll(ctx, &pins)
	if err != nil {
		return err
	}
	files, bounds := p.mapAll(places)
	for first := 0; first < len(files); first += fdconn.MaxFiles {
		end := min(first+fdconn.MaxFiles, len(files))
		if err := session.send(event{Map: bounds[first:end]}, files[first:end]...); err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) pinAll(ctx context.Context, pins *extent.Pins) ([]pinned, error) {
	var stored []piece // whose places are the tensors' positions
	for i, t := range p.selection.Tensors {
		if span, _, ok := t.View.Stored(); ok && span.Length > 0 && p.Tensors[i].SameAs == nil {
			stored = append(stored, piece{p.selection.Locate(span), int64(i)})
		}
	}
	places := make([]pinned, len(p.Tensors))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(pinsAtOnce)
	for _, r := range runsOf(stored) {
		group.Go(func() error { return guarded(func() error { return pinRun(ctx, pins, r, places) }) })
	}
	return places, group.Wait()
}

// pinRun pins as much of a run as there is room for.
func pinRun(ctx context.Context, pins *extent.Pins, r run, places []pinned) error {
	file, start, err := r.Pin(ctx, pins)
	switch {
	case err == nil:
		for _, p := range r.pieces {
			at := start + p.Offset - r.Offset
			places[p.at] = pinned{file, at, at + p.Length}
		}
	case !errors.Is(err, extent.ErrNotShareable):
		return err
	case len(r.pieces) > 1:
		for i, p := range r.pieces {
			if err := pinRun(ctx, pins, run{p.Extent, r.pieces[i : i+1]}, places); err != nil {
				return err
			}
		}
	}
	return nil
}

// mapAll gives each file one mapping, which covers its aligned tensors.
func (p *plan) mapAll(places []pinned) (files []*os.File, bounds [][2]int64) {
	mappings := make(map[*os.File]int)
	for i, place := range places {
		view := p.selection.Tensors[i].View
		if dtype, _ := view.Array(); place.file == nil || place.start%dtype.Size() != 0 {
			continue
		}
		mapping, ok := mappings[place.file]
		if !ok {
			mapping, mappings[place.file] = len(files), len(files)
			files, bounds = append(files, place.file), append(bounds, [2]int64{place.start, place.end})
		}
		bounds[mapping] = [2]int64{min(bounds[mapping][0], place.start), max(bounds[mapping][1], place.end)}
		p.Tensors[i].Mapping = &mapping
		_, p.Tensors[i].Strides, _ = view.Stored()
	}
	for i := range p.Tensors {
		if e := &p.Tensors[i]; e.Mapping != nil {
			e.At = places[i].start - bounds[*e.Mapping][0]
		}
	}
	return files, bounds
}
