package catalog

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"ndfs/internal/errkind"
	"ndfs/internal/extent"
	"ndfs/internal/objects"
)

const (
	// maxRecordGuess bounds what is read of a record before its length is known. An .idx may
	// list only some of the records, so the next one that it lists can be far away.
	maxRecordGuess = 256 << 10
	// Shuffled records pass through the cache only if it can hold one in this many.
	minCachedShare = 4
	// maxBuffered bounds the reads under way that are long or use the cache, since each of those
	// holds a megabyte or more.
	maxBuffered = 64
)

// Batches reads the records of one open file, several at a time. One goroutine uses it.
type Batches struct {
	records *Records
	file    extent.Extent
	// next is the position after the last one read.
	next int
}

// Batches returns a reader of file, which must be the RecordIO file.
func (r *Records) Batches(file extent.Extent) *Batches {
	return &Batches{records: r, file: file, next: -1}
}

// Read passes records to use, side by side, each with its place in positions. Most take
// one request, header and all. It starts on no more of them once more returns false.
func (b *Batches) Read(ctx context.Context, positions []int, more func() bool, use func(i int, payload extent.Extent) error) error {
	r := b.records
	size := r.Files[0].Size
	// What is fetched ahead of a shuffled reader is wasted, unless the cache keeps it.
	fits := r.catalog.Local() || r.catalog.cache.Holds(size)
	// And a cache that can hold only a small part would cost more than its few hits save.
	shuffled, uncached := b.file, !fits && !r.catalog.cache.Holds(size/minCachedShare)
	if uncached {
		shuffled = r.catalog.Uncached(r.Files[0])
	}
	group, ctx := errgroup.WithContext(ctx)
	turns := semaphore.NewWeighted(objects.MaxRequests)
	for i, position := range positions {
		file, inOrder := shuffled, position == b.next
		if inOrder {
			file = b.file
		}
		weight := int64(objects.MaxRequests / maxBuffered)
		if uncached && !inOrder && r.nextOffset(position)-r.Keys.Offset(position) <= maxRecordGuess {
			weight = 1
		}
		if turns.Acquire(ctx, weight) != nil {
			return r.catalog.withFileName(r.Files[0], cmp.Or(group.Wait(), context.Cause(ctx)))
		}
		if !more() {
			break
		}
		b.next = position + 1
		group.Go(func() error {
			defer turns.Release(weight)
			return errkind.CatchPanic(func() error {
				return r.read(ctx, file, position, func(payload extent.Extent) error {
					if fits || inOrder {
						r.NoteOpen(position, payload.Length)
					}
					return use(i, payload)
				})
			})
		})
	}
	return r.catalog.withFileName(r.Files[0], group.Wait())
}

var heads = sync.Pool{New: func() any { return new([maxRecordGuess]byte) }}

// read passes a record to use, which must not keep it.
func (r *Records) read(ctx context.Context, file extent.Extent, position int, use func(payload extent.Extent) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	buffer := heads.Get().(*[maxRecordGuess]byte)
	defer heads.Put(buffer)
	start := r.Keys.Offset(position)
	head := buffer[:min(r.nextOffset(position)-start, maxRecordGuess)]
	if err := file.ReadFull(ctx, head, start); err != nil {
		return err
	}
	end := start + int64(len(head))
	file = extent.Join(file.Slice(0, start), extent.Bytes(head), file.Slice(end, file.Length-end))
	record, err := r.Keys.Record(file.Reader(ctx), position)
	if err != nil {
		return err
	}
	parts := make([]extent.Extent, len(record))
	for i, span := range record {
		parts[i] = file.Slice(span.Offset, span.Length)
	}
	return use(extent.Join(parts...))
}

// nextOffset returns where the next listed record starts in the file, or the file ends.
func (r *Records) nextOffset(position int) int64 {
	// It is nil in the usual case, that the records are listed in the file's order.
	sorted, _ := Memo(r.Index, "sorted offsets", func() (sorted []int64, _ error) {
		for i := range r.Keys.Len() {
			sorted = append(sorted, r.Keys.Offset(i))
		}
		if slices.IsSorted(sorted) {
			return nil, nil
		}
		slices.Sort(sorted)
		return sorted, nil
	})
	if next, _ := slices.BinarySearch(sorted, r.Keys.Offset(position)+1); next < len(sorted) {
		return sorted[next]
	} else if sorted == nil && position+1 < r.Keys.Len() {
		return r.Keys.Offset(position + 1)
	}
	return r.Files[0].Size
}
