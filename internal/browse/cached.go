package browse

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"ndfs/internal/cache"
	"ndfs/internal/extent"
	"ndfs/internal/tree"
	"ndfs/internal/view"
)

// maxPinnedFiles bounds the descriptors that isCached holds.
const maxPinnedFiles = 256

// isCached reports whether all the files of the batch are in the cache together.
// Reading them does not show that, because a full cache makes room for the last
// blocks by evicting the first.
//
// So it pins each file, which fails if the file cannot be kept. The largest ones
// stay pinned until the end, so that they cannot evict each other. For a file that
// cannot be pinned, the only evidence is whether any read has bypassed the cache.
func (b *directBatch) isCached(ctx context.Context, before cache.Stats) (bool, error) {
	var kept extent.Pins
	defer kept.Close()
	allPinned := b.cache.Owner == "" // a pin on a file of a mount says nothing about the mount's cache
	largestFirst := slices.SortedFunc(slices.Values(b.files), func(x, y treeFile) int { return cmp.Compare(y.Stat().Size, x.Stat().Size) })
	for i, file := range largestFirst {
		var brief extent.Pins
		pins := &kept
		if i >= maxPinnedFiles {
			pins = &brief
		}
		pinned, err := file.pin(ctx, pins)
		brief.Close()
		if errors.Is(err, extent.ErrNotShareable) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		allPinned = allPinned && pinned
	}
	after, err := b.cache.Stats()
	return err == nil && (allPinned || after.Bypassed == before.Bypassed), err
}

// pin returns false for a file whose bytes are not one range of the source.
func (f treeFile) pin(ctx context.Context, pins *extent.Pins) (bool, error) {
	stored, err := f.openStored(ctx)
	if err != nil {
		return false, err
	}
	defer stored.Close()
	if _, ok := stored.Source.(extent.Pinner); !ok || stored.Length == 0 {
		return stored.Length == 0, nil
	}
	_, _, err = stored.Pin(ctx, pins)
	return true, err
}

// openStored opens a file, but leaves out the header that the tree gives a tensor.
func (f treeFile) openStored(ctx context.Context) (File, error) {
	if _, isTensor := f.File.(*tree.TensorFile); !isTensor {
		handle, err := f.Open(ctx)
		if err != nil {
			return File{}, err
		}
		return File{Extent: handle.Extent, Close: handle.Close}, nil
	}
	selection, err := f.tree.Select(ctx, f.File, nil)
	if err != nil {
		return File{}, err
	}
	elements, err := selection.Tensors[0].View.Open(view.Raw, selection.Locate)
	if err != nil {
		selection.Close()
		return File{}, err
	}
	return File{Extent: elements, Close: selection.Close}, nil
}
