package view

import (
	"context"
	"slices"

	"ndfs/format"
)

// compressed is PyTorch's csr, csc, bsr or bsc layout: a stack of matrices that each
// store the same number of blocks. In csr and csc a block is one element. A line is a
// row of blocks, or for csc and bsc a column. indptr holds where each line's blocks
// start, and indices where each block is along its line.
type compressed struct {
	sparseTensor
	indptr        part
	byColumn      bool
	rows, columns int64 // of a matrix, in blocks
	blockRows     int64 // which is also the number of cells in a block
	stored        int64 // blocks of each matrix
	// batchLines holds, for every indexBatch entries of indptr, the number of the block
	// that the first of them points at, counted through all the matrices. check sets it.
	batchLines []int64
}

// newCompressed also returns the length of a cell.
func newCompressed(t *format.Tensor, parts sparseTensor, indptr part) (*compressed, int64) {
	s := t.Sparse
	stacked := len(s.Indices.Shape) - 1
	blockRows, blockColumns := int64(1), int64(1)
	if s.Layout == "bsr" || s.Layout == "bsc" {
		blockRows, blockColumns = s.Values.Shape[stacked+1], s.Values.Shape[stacked+2]
	}
	return &compressed{
		sparseTensor: parts, indptr: indptr, byColumn: s.Layout == "csc" || s.Layout == "bsc",
		rows: t.Shape[stacked] / blockRows, columns: t.Shape[stacked+1] / blockColumns,
		blockRows: blockRows, stored: s.Indices.Shape[stacked],
	}, blockColumns * product(t.Shape[stacked+2:])
}

// lines returns the number of lines in a matrix, and their length.
func (c *compressed) lines() (lines, length int64) {
	if c.byColumn {
		return c.columns, c.rows
	}
	return c.rows, c.columns
}

func (c *compressed) check(ctx context.Context) (err error) {
	lines, _ := c.lines()
	var starts, batchLines []int64
	var previous int64
	for first := int64(0); first < c.indptr.count(); first += indexBatch {
		if starts, err = c.indptr.integers(ctx, starts, first, c.indptr.count()); err != nil {
			return err
		}
		for i, start := range starts {
			entry := first + int64(i)
			switch line := entry % (lines + 1); {
			case start < 0 || start > c.stored:
				return c.corrupt("indptr[%d] is %d, outside the %d values", entry, start, c.stored)
			case line > 0 && start < previous:
				return c.corrupt("indptr[%d] is %d after %d, and must not fall", entry, start, previous)
			case line == 0 && start != 0, line == lines && start != c.stored:
				return c.corrupt("indptr[%d] is %d, which leaves some of the %d values in no row or column", entry, start, c.stored)
			}
			previous = start
		}
		batchLines = append(batchLines, first/(lines+1)*c.stored+starts[0])
	}
	c.batchLines = batchLines
	return nil
}

// entriesOf returns the entry of indptr that starts the line of each of n blocks.
func (c *compressed) entriesOf(ctx context.Context, block, n int64) (_ []int64, err error) {
	lines, _ := c.lines()
	entries := make([]int64, 0, n)
	after, _ := slices.BinarySearch(c.batchLines, block+1)
	var starts []int64
	for entry, end := int64(after-1)*indexBatch, block+n; block < end; {
		if entry == c.indptr.count() {
			return nil, c.corrupt("indptr changed while it was read")
		}
		if starts, err = c.indptr.integers(ctx, starts, entry, c.indptr.count()); err != nil {
			return nil, err
		}
		for _, start := range starts {
			for next := min(entry/(lines+1)*c.stored+start, end); block < next; block++ {
				entries = append(entries, entry-1)
			}
			entry++
		}
	}
	return entries, nil
}

func (c *compressed) places(ctx context.Context, first, n int64) ([]int64, error) {
	firstBlock, endBlock := first/c.blockRows, (first+n-1)/c.blockRows+1
	entries, err := c.entriesOf(ctx, firstBlock, endBlock-firstBlock)
	if err != nil {
		return nil, err
	}
	indices, err := c.indices.integers(ctx, nil, firstBlock, endBlock)
	if err != nil {
		return nil, err
	}
	lines, length := c.lines()
	places, within := make([]int64, 0, n), first%c.blockRows
	for i, index := range indices {
		if index < 0 || index >= length {
			return nil, c.corrupt("indices[%d] is %d, outside an axis of length %d", firstBlock+int64(i), index, length)
		}
		matrix, row, column := entries[i]/(lines+1), entries[i]%(lines+1), index
		if c.byColumn {
			row, column = column, row
		}
		for ; within < c.blockRows && int64(len(places)) < n; within++ {
			places = append(places, ((matrix*c.rows+row)*c.blockRows+within)*c.columns+column)
		}
		within = 0
	}
	return places, nil
}

// rank orders blocks by their first cells.
func (c *compressed) rank(place, stored int64) (int64, bool) {
	counts := stored%c.blockRows == 0
	if !c.byColumn {
		return place, counts
	}
	row, column := place/c.columns/c.blockRows, place%c.columns
	return (row/c.rows*c.columns+column)*c.rows + row%c.rows, counts
}
