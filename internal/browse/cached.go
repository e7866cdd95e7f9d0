package browse

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"ndfs/internal/cache"
	"ndfs/internal/extent"
	"ndfs/internal/tree"
	"ndfs/internal/view"
)

const (
	// maxPinnedFiles bounds the descriptors that isCached holds.
	maxPinnedFiles = 64
	// A cache that has not grown for writePause has no more to write.
	writePause = time.Second
)

// isCached reports whether all the files of the batch are in the cache together.
// Reading them does not show that, because a full cache makes room for the last
// blocks by evicting the first.
//
// So it pins each file, which fails if the file cannot be kept. The largest ones
// stay pinned until the end, and the others are looked at again then. For a file that
// cannot be pinned, the only evidence is whether any read has bypassed the cache.
func (b *directBatch) isCached(ctx context.Context, before cache.Stats) (bool, error) {
	if b.cache.Owner != "" {
		return b.isInOwnersCache(ctx, before)
	}
	var kept extent.Pins
	defer kept.Close()
	allPinned := true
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
	for _, file := range largestFirst[min(len(largestFirst), maxPinnedFiles):] {
		if evicted, err := file.wasEvicted(ctx); evicted || err != nil {
			return false, err
		}
	}
	after, err := b.cache.Stats()
	return err == nil && (allPinned || after.Bypassed == before.Bypassed), err
}

// isInOwnersCache is isCached for files that were read through a mount, where a pin
// says nothing. The mount's cache must have dropped nothing, and must be large enough
// to hold the files once its writes have ended.
func (b *directBatch) isInOwnersCache(ctx context.Context, before cache.Stats) (bool, error) {
	var needed int64
	for _, file := range b.files {
		stored, err := file.openStored(ctx)
		if err != nil {
			return false, err
		}
		// Parts of a file may overlap, so only whole files count.
		_, isTensor := file.File.(*tree.TensorFile)
		if _, ok := stored.Source.(extent.Pinner); ok && stored.Offset == 0 && !isTensor {
			needed += stored.Length
		}
		stored.Close()
	}
	for most := int64(-1); ; {
		now, err := b.cache.Stats()
		if err != nil || now.UncachedBytes > before.UncachedBytes {
			return false, err
		}
		if now.Bytes >= needed || now.Bytes <= most {
			return now.Bytes >= needed, nil
		}
		most = now.Bytes
		select {
		case <-time.After(writePause):
		case <-ctx.Done():
			return false, context.Cause(ctx)
		}
	}
}

func (f treeFile) wasEvicted(ctx context.Context) (bool, error) {
	stored, err := f.openStored(ctx)
	if err != nil {
		return false, err
	}
	defer stored.Close()
	cached, ok := stored.Source.(*cache.File)
	return ok && !cached.Has(stored.Offset, stored.Length), nil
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
