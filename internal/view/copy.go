package view

import (
	"slices"
	"unsafe"
)

// tileItems is the length of the strips in which a transposition is done. The
// cache lines of one strip fit in the L1 cache, so each is loaded only once.
const tileItems = 64

// copyBox copies a box of items of the given size. It reorders b's axes.
func copyBox(dst, src []byte, b box, size int64) {
	for i := range b.axes {
		b.axes[i].src *= size
		b.axes[i].dst *= size
	}
	b.src, b.dst = b.src*size, b.dst*size
	b.axes = slices.DeleteFunc(b.axes, func(a axis) bool { return a.length == 1 })
	if last := len(b.axes) - 1; last >= 0 && b.axes[last].src == size && b.axes[last].dst == size {
		size, b.axes = size*b.axes[last].length, b.axes[:last] // a contiguous run is copied as one large item
	}
	for len(b.axes) < 2 {
		b.axes = slices.Insert(b.axes, 0, axis{length: 1})
	}
	// The last axis has the smallest stride in dst. Put the other axis with the
	// smallest stride in src next to it, so that copying a plane of those two axes
	// uses whole cache lines on both sides.
	beside := len(b.axes) - 2
	for i, a := range b.axes[:beside] {
		if a.distance() < b.axes[beside].distance() {
			b.axes[i], b.axes[beside] = b.axes[beside], a
		}
	}
	copier{dst, src, size, lineCopier(size)}.copy(b.dst, b.src, b.axes)
}

// copier copies along axes whose strides count bytes.
type copier struct {
	dst, src []byte
	size     int64
	line     func(dst, src []byte, to, from int64, along axis, size int64)
}

func (c copier) copy(to, from int64, axes []axis) {
	if len(axes) == 2 {
		c.plane(to, from, axes[0], axes[1])
		return
	}
	for i := range axes[0].length {
		c.copy(to+i*axes[0].dst, from+i*axes[0].src, axes[1:])
	}
}

func (c copier) plane(to, from int64, across, along axis) {
	strip := along
	if across.length > 1 && across.distance() < along.distance() {
		strip.length = tileItems
	}
	for done := int64(0); done < along.length; done += strip.length {
		strip.length = min(strip.length, along.length-done)
		for i := range across.length {
			c.line(c.dst, c.src, to+done*along.dst+i*across.dst, from+done*along.src+i*across.src, strip, c.size)
		}
	}
}

func lineCopier(size int64) func(dst, src []byte, to, from int64, along axis, size int64) {
	switch size {
	case 1:
		return copyWords[[1]byte]
	case 2:
		return copyWords[[2]byte]
	case 4:
		return copyWords[[4]byte]
	case 8:
		return copyWords[[8]byte]
	default:
		return copyRuns
	}
}

func copyRuns(dst, src []byte, to, from int64, along axis, size int64) {
	for range along.length {
		copy(dst[to:to+size], src[from:from+size])
		to, from = to+along.dst, from+along.src
	}
}

// copyWords is copyRuns for items that one instruction can move. For speed it
// checks the bounds only at the two ends of the line.
func copyWords[Word any](dst, src []byte, to, from int64, along axis, size int64) {
	last := along.length - 1
	_, _ = dst[to+last*along.dst], dst[max(to, to+last*along.dst)+size-1]
	_, _ = src[from+last*along.src], src[max(from, from+last*along.src)+size-1]
	d, s := unsafe.Pointer(&dst[to]), unsafe.Pointer(&src[from])
	for i := range along.length {
		*(*Word)(unsafe.Add(d, i*along.dst)) = *(*Word)(unsafe.Add(s, i*along.src))
	}
}
