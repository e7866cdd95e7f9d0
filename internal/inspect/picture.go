package inspect

import (
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"math"
	"slices"

	"ndfs/internal/text"
)

// Picture is a drawing of a tensor.
type Picture struct {
	Image *image.RGBA
	// Caption says how the shape was interpreted, and what the colours mean.
	Caption string
}

// Draw shows a tensor as an image, as a grid of images or filters, or as a heat
// map, depending on its shape. If only some tiles fit, they include the first NaN. It calls progress with the fraction of the work
// done since the last call.
func Draw(ctx context.Context, t Tensor, progress func(fraction float64)) (Picture, error) {
	v := t.View
	if !t.hasNumbers() {
		return Picture{}, fmt.Errorf("cannot draw %s, which ndfs does not read as numbers", v.DType())
	}
	if v.Bytes() == 0 {
		return Picture{}, errors.New("cannot draw a tensor that has no elements")
	}
	l := newLayout(v.Shape())
	var nan []int64
	var err error
	if mayHoldNaN(v.DType()) {
		if nan, err = firstNaN(ctx, t); err != nil {
			return Picture{}, err
		}
	}
	if nan != nil {
		l.include(nan, v.Shape())
	}
	if len(l.shown) > 0 {
		if v, err = v.Apply(l.crop()); err != nil {
			return Picture{}, err
		}
	}
	values, err := openFloats(v, t.Locate, progress)
	if err != nil {
		return Picture{}, err
	}
	c := newCanvas(&l)
	if err := values.inOrder(ctx, c.add); err != nil {
		return Picture{}, err
	}
	cells := c.means()
	var found string
	if nan != nil {
		cells[c.cellOf(&l, nan)] = math.NaN() // it may be in a channel that is not drawn
		found = "; the first NaN is at " + text.Index(nan)
	}
	colours := choosePalette(cells, &l, v.DType())
	return Picture{l.paint(cells, colours), l.String() + found + "; " + colours.legend(cells)}, nil
}

// canvas averages elements into cells, ordered by tile, row, column and channel.
// One NaN or infinity decides the value of its cell, so it is visible even in a
// large tensor.
type canvas struct {
	sums, weights []float64
	weight        float64 // of an element: small enough that no sum overflows
	axes          []canvasAxis
}

type canvasAxis struct {
	number               int // in the tensor
	length, pool, stride int64
	index                int64 // of the next element
}

func newCanvas(l *layout) *canvas {
	var strides [roles]int64
	strides[channel], strides[across] = 1, l.drawn[channel]
	strides[down] = strides[across] * l.x.cells
	tile := strides[down] * l.y.cells
	strides[batch], strides[gridAcross], strides[gridDown] = tile, tile, tile*l.columns

	c := &canvas{sums: make([]float64, tile*l.tiles()), weights: make([]float64, tile*l.tiles())}
	c.weight = scaleToUnit(float64(l.y.pool * l.x.pool))
	pools := [roles]int64{down: l.y.pool, across: l.x.pool}
	for axis, r := range slices.Backward(l.roles) {
		if length := l.shown[axis]; length > 1 {
			c.axes = append(c.axes, canvasAxis{number: axis, length: length, pool: max(pools[r], 1), stride: strides[r]})
			strides[r] *= length
		}
	}
	if len(c.axes) == 0 {
		c.axes = []canvasAxis{{length: 1, pool: 1}}
	}
	return c
}

// add takes the next elements in C order. The axes are listed innermost first.
func (c *canvas) add(values []float64) {
	inner := &c.axes[0]
	for len(values) > 0 {
		var cell int64
		for _, a := range c.axes {
			cell += a.index / a.pool * a.stride
		}
		for len(values) > 0 && inner.index < inner.length {
			n := min(inner.pool-inner.index%inner.pool, inner.length-inner.index, int64(len(values)))
			sum := c.sums[cell]
			for _, x := range values[:n] {
				sum += x * c.weight
			}
			if math.IsNaN(sum) && !math.IsNaN(c.sums[cell]) && !slices.ContainsFunc(values[:n], math.IsNaN) {
				sum = math.Inf(1) // infinities of both signs have met
			}
			c.sums[cell] = sum
			c.weights[cell] += float64(n) * c.weight
			values, inner.index, cell = values[n:], inner.index+n, cell+inner.stride
		}
		for i := 0; i+1 < len(c.axes) && c.axes[i].index == c.axes[i].length; i++ {
			c.axes[i].index = 0
			c.axes[i+1].index++
		}
	}
}

// cellOf returns the cell of an element of the tensor, or for a channel that is not
// drawn, that of the last one that is.
func (c *canvas) cellOf(l *layout, index []int64) (cell int64) {
	for _, a := range c.axes {
		if a.length > 1 {
			cell += min(index[a.number]-l.start[a.number], a.length-1) / a.pool * a.stride
		}
	}
	return cell
}

func (c *canvas) means() []float64 {
	for i, weight := range c.weights {
		c.sums[i] /= weight
	}
	return c.sums
}

var background = color.RGBA{0x50, 0x54, 0x5c, 0xff}

func (l *layout) paint(cells []float64, colours palette) *image.RGBA {
	gap, zoom := int(l.gap()), image.Pt(int(l.x.zoom), int(l.y.zoom))
	width, height, columns := int(l.x.cells), int(l.y.cells), int(l.columns)
	pitch := image.Pt(width*zoom.X+gap, height*zoom.Y+gap)
	picture := image.NewRGBA(image.Rect(0, 0, columns*pitch.X+gap, int(l.rows)*pitch.Y+gap))
	draw.Draw(picture, picture.Rect, image.NewUniform(background), image.Point{}, draw.Src)
	channels := int(l.drawn[channel])
	var nans, infs []image.Rectangle
	for i := range len(cells) / channels {
		values := cells[i*channels:][:channels]
		tile, colour := i/(width*height), colours.of(values)
		left := gap + tile%columns*pitch.X + i%width*zoom.X
		top := gap + tile/columns*pitch.Y + i/width%height*zoom.Y
		for y := range zoom.Y {
			for x := range zoom.X {
				picture.SetRGBA(left+x, top+y, colour)
			}
		}
		if cell := image.Rect(left, top, left+zoom.X, top+zoom.Y); slices.ContainsFunc(values, math.IsNaN) {
			nans = append(nans, cell)
		} else if slices.ContainsFunc(values, isInf) {
			infs = append(infs, cell)
		}
	}
	mark(picture, infs, infColour)
	mark(picture, nans, nanColour)
	return picture
}
