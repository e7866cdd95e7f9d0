package view

import (
	"fmt"
	"slices"

	"ndfs/format"
)

// box is a rectangular set of items, and where each is copied from and to.
// Positions and strides count items. No axis is empty.
type box struct {
	src, dst int64 // of the first item
	axes     []axis
}

type axis struct {
	length   int64
	src, dst int64 // strides
}

func (a axis) distance() int64 { return max(a.src, -a.src) }

// box returns the items of a view that is not empty, bound for C order, in as
// few axes as will do.
func (v View) box() (box, error) {
	elements, _ := v.tensor.DType.Block()
	b := box{src: v.offset / elements}
	inner := int64(1)
	for i, stride := range slices.Backward(v.explicitStrides()) {
		next := axis{length: v.shape[i], src: stride / elements, dst: inner}
		inBlocks := stride%elements == 0 || next.length == 1
		if elements > 1 && i == len(v.shape)-1 {
			next.length, next.src, inBlocks = next.length/elements, 1, stride == 1
		}
		if !inBlocks {
			return box{}, fmt.Errorf("strides %v split blocks of %s: %w", v.strides, v.tensor.DType, format.ErrUnsupported)
		}
		b.enclose(next)
		inner *= next.length
	}
	return b, nil
}

// enclose adds an outer axis, as part of the outermost one if it continues that.
func (b *box) enclose(outer axis) {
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
		reach := (a.length - 1) * a.src
		first, end = first+min(reach, 0), end+max(reach, 0)
	}
	return first, end
}

// cut returns n steps of axis i, from the given step.
func (b box) cut(i int, from, n int64) box {
	part := box{b.src + from*b.axes[i].src, b.dst + from*b.axes[i].dst, slices.Clone(b.axes)}
	part.axes[i].length = n
	return part
}

// cover yields the boxes, at most two an axis, that make up the n items from
// position first in C order.
func (b box) cover(first, n int64, yield func(box) bool) bool {
	outer := b.axes[0]
	for n > 0 {
		step, within := first/outer.dst, first%outer.dst
		var done int64
		var more bool
		if whole := n / outer.dst; within == 0 && whole > 0 {
			done, more = whole*outer.dst, yield(b.cut(0, step, whole))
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

// windows yields the box in parts that each lie within limit items of the
// source, with no gap of more than maxGap items between their slices.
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
		if !b.cut(widest, from, min(steps, a.length-from)).windows(limit, maxGap, yield) {
			return false
		}
	}
	return true
}
