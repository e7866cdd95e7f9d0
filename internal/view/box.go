package view

import (
	"fmt"
	"slices"

	"ndfs/format"
)

// box describes a strided copy: a rectangular set of items, with the position of
// each in the source and in the destination. Positions and strides count items. No
// axis is empty.
type box struct {
	src, dst int64 // of the first item
	axes     []axis
}

type axis struct {
	length   int64
	src, dst int64 // strides
}

func (a axis) distance() int64 { return max(a.src, -a.src) }

// box returns the copy that puts the view's items in C order, with as few axes as
// possible. The view must not be empty.
func (v View) box() (box, error) {
	if v.ragged() {
		if v.strides != nil {
			return box{}, v.splitsBlocks()
		}
		return box{axes: []axis{{length: v.Bytes(), src: 1, dst: 1}}}, nil
	}
	elements, _ := v.DType().Block()
	b := box{src: v.offset / elements}
	inner := int64(1)
	for i, stride := range slices.Backward(v.explicitStrides()) {
		next := axis{length: v.shape[i], src: stride / elements, dst: inner}
		inBlocks := stride%elements == 0 || next.length == 1
		if elements > 1 && i == len(v.shape)-1 {
			next.length, next.src, inBlocks = next.length/elements, 1, stride == 1
		}
		if !inBlocks {
			return box{}, v.splitsBlocks()
		}
		b.addOuterAxis(next)
		inner *= next.length
	}
	return b, nil
}

func (v View) splitsBlocks() error {
	return fmt.Errorf("strides %v split blocks of %s: %w", v.strides, v.DType(), format.ErrUnsupported)
}

// addOuterAxis adds an outer axis. It merges the axis into the outermost one if
// together they have a single stride.
func (b *box) addOuterAxis(outer axis) {
	switch {
	case outer.length == 1:
	case len(b.axes) > 0 && outer.src == b.axes[0].src*b.axes[0].length:
		b.axes[0].length *= outer.length
	default:
		b.axes = slices.Insert(b.axes, 0, outer)
	}
}

func (b box) contiguous() bool { return len(b.axes) == 0 || len(b.axes) == 1 && b.axes[0].src == 1 }

// bounds returns the smallest range of the source that holds the box.
func (b box) bounds() (first, end int64) {
	first, end = b.src, b.src+1
	for _, a := range b.axes {
		span := (a.length - 1) * a.src
		first, end = first+min(span, 0), end+max(span, 0)
	}
	return first, end
}

// reversed returns the copy in the other direction.
func (b box) reversed() box {
	back := box{b.dst, b.src, make([]axis, len(b.axes))}
	for i, a := range b.axes {
		back.axes[i] = axis{a.length, a.dst, a.src}
	}
	return back
}

// subBox returns the part of b whose index on axis i is in [from, from+n).
func (b box) subBox(i int, from, n int64) box {
	part := box{b.src + from*b.axes[i].src, b.dst + from*b.axes[i].dst, slices.Clone(b.axes)}
	part.axes[i].length = n
	return part
}

// cover yields boxes that together hold the n items from position first in C
// order. There are at most two for each axis. It returns false if yield did.
func (b box) cover(first, n int64, yield func(box) bool) bool {
	if len(b.axes) == 0 {
		return yield(b)
	}
	outer := b.axes[0]
	for n > 0 {
		step, within := first/outer.dst, first%outer.dst
		var done int64
		var more bool
		if whole := n / outer.dst; within == 0 && whole > 0 {
			done, more = whole*outer.dst, yield(b.subBox(0, step, whole))
		} else {
			inner := box{b.src + step*outer.src, b.dst + step*outer.dst, b.axes[1:]}
			done = min(n, outer.dst-within)
			more = inner.cover(within, done, yield)
		}
		if !more {
			return false
		}
		first, n = first+done, n-done
	}
	return true
}

// windows splits the box into parts, and yields each. A part spans at most limit
// items of the source, and is also split where two steps along its widest axis are
// more than maxGap items apart. It returns false if yield did.
func (b box) windows(limit, maxGap int64, yield func(box) bool) bool {
	widest := -1
	for i, a := range b.axes {
		if a.length > 1 && (widest < 0 || a.distance() > b.axes[widest].distance()) {
			widest = i
		}
	}
	if widest < 0 {
		return yield(b)
	}
	a := b.axes[widest]
	first, end := b.bounds()
	slice := end - first - (a.length-1)*a.distance() // what one step along a spans
	steps := int64(1)
	switch {
	case a.distance()-slice > maxGap:
	case end-first <= limit:
		return yield(b)
	case slice < limit:
		steps += (limit - slice) / a.distance()
	}
	for from := int64(0); from < a.length; from += steps {
		if !b.subBox(widest, from, min(steps, a.length-from)).windows(limit, maxGap, yield) {
			return false
		}
	}
	return true
}
