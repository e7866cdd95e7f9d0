package packing

import (
	"context"
	"errors"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"

	"ndfs/internal/errkind"
	"ndfs/internal/extent"
	"ndfs/internal/fdconn"
	"ndfs/internal/wire"
)

// pinsAtOnce lets the many small members of a remote archive be fetched side by side.
const pinsAtOnce = 32

// pinned is where a tensor's stored bytes lie. Its file is nil if no file holds them.
type pinned struct {
	file       *os.File
	start, end int64
	// noRoom is true if a file could have held them.
	noRoom bool
}

func (p pinned) whyUnshared() string {
	switch {
	case p.file != nil:
		return wire.Unaligned
	case p.noRoom:
		return wire.NoRoom
	}
	return wire.Encoded
}

// Share lists as mapped the tensors that a file holds as they are. It passes those
// files to send, a few at a time, each with the start and end of the part to map.
// The cache keeps the bytes for as long as the receiver has a file open or mapped.
func (p *Plan) Share(ctx context.Context, send func(bounds [][2]int64, files []*os.File) error) error {
	var pins extent.Pins
	defer pins.Close()
	places, err := p.pinAll(ctx, &pins)
	if err != nil {
		return err
	}
	files, bounds := p.mapAll(places)
	for first := 0; first < len(files); first += fdconn.MaxFiles {
		end := min(first+fdconn.MaxFiles, len(files))
		if err := send(bounds[first:end], files[first:end]); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) pinAll(ctx context.Context, pins *extent.Pins) ([]pinned, error) {
	var stored []piece // here, at is the tensor's position
	for i, t := range p.selection.Tensors {
		if span, _, ok := t.View.Stored(); ok && span.Length > 0 && p.Tensors[i].SameAs == nil {
			stored = append(stored, piece{p.selection.Locate(span), int64(i)})
		}
	}
	places := make([]pinned, len(p.Tensors))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(pinsAtOnce)
	for _, r := range runsOf(stored) {
		group.Go(func() error { return errkind.CatchPanic(func() error { return pinRun(ctx, pins, r, places) }) })
	}
	return places, group.Wait()
}

// pinRun pins a run or, if the cache has no room for it, those of its pieces that fit.
func pinRun(ctx context.Context, pins *extent.Pins, r run, places []pinned) error {
	file, start, err := r.Pin(ctx, pins)
	switch {
	case err == nil:
		for _, p := range r.pieces {
			at := start + p.Offset - r.Offset
			places[p.at] = pinned{file: file, start: at, end: at + p.Length}
		}
	case !errors.Is(err, extent.ErrNotShareable):
		return err
	case len(r.pieces) > 1:
		for i, p := range r.pieces {
			if err := pinRun(ctx, pins, run{p.Extent, r.pieces[i : i+1]}, places); err != nil {
				return err
			}
		}
	default:
		_, places[r.pieces[0].at].noRoom = r.Source.(extent.Pinner)
	}
	return nil
}

// mapAll gives each file one mapping, which covers its tensors. A tensor is left out
// if its offset is not a multiple of its item size.
func (p *Plan) mapAll(places []pinned) (files []*os.File, bounds [][2]int64) {
	mappings := make(map[*os.File]int)
	for i, place := range places {
		view := p.selection.Tensors[i].View
		if dtype, _ := view.Array(); place.file == nil || place.start%dtype.Size() != 0 {
			if !strings.Contains(p.Tensors[i].Spec, "@") {
				p.Tensors[i].Unshared = place.whyUnshared()
			}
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
