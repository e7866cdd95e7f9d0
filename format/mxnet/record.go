package mxnet

import (
	"fmt"
	"slices"

	"ndfs/format"
	"ndfs/format/internal/cursor"
	"ndfs/internal/typecodes"
)

type version int

const (
	legacy version = iota
	v1
	v2
	v3
)

const v1Magic = 0xF993FAC8

// versionOf interprets a record's first word, which in a legacy record is the rank.
func versionOf(word uint32) version {
	if word >= v1Magic && word <= v1Magic+2 {
		return v1 + version(word-v1Magic)
	}
	return legacy
}

// The storage types.
const (
	dense = iota
	rowSparse
	csr
)

// readRecord reads one array's header and skips its values. For a none array, the
// result has the type format.Invalid.
func readRecord(c *cursor.Cursor) format.Tensor {
	start := c.Pos()
	word := c.Uint32("an array header")
	version := versionOf(word)
	storage := dense
	if version >= v2 {
		storage = readStorage(c)
	}
	var stored, shape []int64
	if storage != dense {
		stored, _ = readShape(c)
	}
	known := true
	if version == legacy {
		shape = readLegacyShape(c, start, word)
	} else {
		shape, known = readShape(c)
	}
	// Rank 0 is a scalar from V3 on, and a none array before.
	if !known || len(shape) == 0 && version != v3 {
		return format.Tensor{}
	}
	c.Skip(8, "the device")
	tensor := format.Tensor{DType: readDType(c), Shape: shape}
	if storage == dense {
		locate(c, &tensor)
	} else {
		readSparse(c, &tensor, storage, stored)
	}
	return tensor
}

func readStorage(c *cursor.Cursor) int {
	at := c.Pos()
	storage := int(int32(c.Uint32("the storage type")))
	if storage < dense || storage > csr {
		c.Failf(format.ErrCorrupt, at, "expected a storage type of 0, 1 or 2, found %d", storage)
	}
	return storage
}

func readLegacyShape(c *cursor.Cursor, at int64, rank uint32) []int64 {
	if rank > format.MaxRank {
		c.Failf(format.ErrCorrupt, at, "expected an array's signature or a rank of at most %d, found %#x", format.MaxRank, rank)
		return nil
	}
	shape := make([]int64, rank)
	for i := range shape {
		shape[i] = int64(c.Uint32("a shape"))
	}
	return shape
}

// readShape reads a shape, and reports whether its rank and all its sizes are
// known. MXNet stores -1 for an unknown one.
func readShape(c *cursor.Cursor) ([]int64, bool) {
	const unknown = -1
	at := c.Pos()
	rank := int32(c.Uint32("a rank"))
	switch {
	case rank > format.MaxRank:
		c.Failf(format.ErrLimit, at, "expected a rank of at most %d, found %d", format.MaxRank, rank)
	case rank < unknown:
		c.Failf(format.ErrCorrupt, at, "expected a rank, found %d", rank)
	}
	if rank == unknown || c.Err() != nil {
		return nil, false
	}
	shape := make([]int64, rank)
	for i := range shape {
		shape[i] = int64(c.Uint64("a shape"))
	}
	return shape, !slices.Contains(shape, unknown)
}

func readDType(c *cursor.Cursor) format.DType {
	at := c.Pos()
	flag := c.Uint32("the type flag")
	dtype, known := format.DTypeNamed(typecodes.MXNet.Name(flag))
	if !known {
		c.Failf(format.ErrCorrupt, at, "expected a type flag from 0 to %d, found %d", typecodes.MXNet.Len()-1, int32(flag))
	}
	return dtype
}

// locate sets the tensor's span to the bytes at the cursor, and skips them.
func locate(c *cursor.Cursor, t *format.Tensor) {
	length, err := format.ByteSize(t.DType, t.Shape)
	if err != nil {
		c.Fail(c.Pos(), err)
	}
	t.Data = format.Span{Offset: c.Pos(), Length: length}
	what := "values"
	if length > c.Remaining() {
		what = fmt.Sprintf("%s values of shape %v", t.DType, t.Shape)
	}
	c.Skip(length, what)
}
