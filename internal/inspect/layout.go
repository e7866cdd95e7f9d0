package inspect

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

const (
	// maxSide bounds a picture's width and height, in pixels.
	maxSide = 1024
	// A batch of images is drawn as a grid of at most batchSide by batchSide tiles.
	// For a bank of filters the limit is bankSide by bankSide.
	batchSide = 16
	bankSide  = 32
	// An axis longer than maxKernel is taken to be the side of an image, not of a
	// filter.
	maxKernel = 11
)

// role is what an axis means in a picture, which is a grid of tiles.
type role uint8

const (
	gridDown role = iota
	gridAcross
	batch // fills the grid row by row
	down
	across
	channel
	roles
)

// rolesOf guesses the meaning of each axis from the shape. An axis of length 1
// needs no role, and keeps the zero value, gridDown.
func rolesOf(shape []int64) []role {
	long := slices.DeleteFunc(slices.Clone(shape), func(length int64) bool { return length == 1 })
	guessed := guessRoles(long)
	if len(shape) == 4 && len(long) == 3 { // the axis of length 1 may be the channel
		if shape[1] == 1 || shape[3] == 1 {
			guessed = []role{batch, down, across}
		} else if kernelFirst(shape) {
			guessed = []role{down, across, batch}
		}
	}
	all := make([]role, len(shape))
	for axis, length := range shape {
		if length > 1 {
			all[axis], guessed = guessed[0], guessed[1:]
		}
	}
	return all
}

func guessRoles(shape []int64) []role {
	switch rank := len(shape); {
	case rank <= 2:
		return []role{down, across}[2-rank:]
	case rank == 3 && channelLast(shape):
		return []role{down, across, channel}
	case rank == 3 && shape[0] == 3:
		return []role{channel, down, across}
	case rank == 3:
		return []role{batch, down, across}
	case rank == 4 && kernelFirst(shape):
		return []role{down, across, channel, batch}
	case rank == 4 && shape[1] == 3:
		return []role{batch, channel, down, across}
	case rank == 4 && channelLast(shape[1:]):
		return []role{batch, down, across, channel}
	default:
		return append(make([]role, rank-3), gridAcross, down, across)
	}
}

// channelLast reports whether shape looks like an RGB or RGBA image, and not like
// a stack of small filters.
func channelLast(shape []int64) bool {
	return (shape[2] == 3 || shape[2] == 4) && shape[0] > 4 && shape[1] > 4
}

// kernelFirst recognizes a first convolution as TensorFlow and Flax store it:
// height, width, channels, filters.
func kernelFirst(shape []int64) bool {
	return shape[0] == shape[1] && shape[0] <= maxKernel && (shape[2] == 1 || shape[2] == 3) && shape[3] > maxKernel
}

// layout places the elements of a tensor in a picture. The picture is a grid of
// tiles, and each tile is a grid of cells. A cell is the mean of one or more
// elements, and is drawn as a rectangle of pixels.
type layout struct {
	roles []role
	// Of each axis, the part that is drawn has the length shown, and begins at start.
	start, shown []int64
	// whole and drawn hold, for each role, the product of those axes' lengths.
	whole, drawn  [roles]int64
	rows, columns int64 // of tiles
	y, x          scaling
}

// scaling is how one side of a tile is fitted to the picture.
type scaling struct {
	pool  int64 // elements per cell
	cells int64
	zoom  int64 // pixels per cell
}

func newLayout(shape []int64) layout {
	l := layout{roles: rolesOf(shape), start: make([]int64, len(shape)), shown: slices.Clone(shape)}
	limits := [roles]int64{gridDown: bankSide, gridAcross: bankSide, batch: batchSide * batchSide, down: math.MaxInt64, across: math.MaxInt64, channel: 3}
	for r := range roles {
		l.whole[r], l.drawn[r] = 1, 1
	}
	for axis, r := range slices.Backward(l.roles) {
		l.shown[axis] = min(shape[axis], limits[r]/l.drawn[r])
		l.whole[r] *= shape[axis]
		l.drawn[r] *= l.shown[axis]
	}
	l.rows, l.columns = l.drawn[gridDown], l.drawn[gridAcross]
	if n := l.drawn[batch]; n > 1 {
		l.columns = int64(math.Ceil(math.Sqrt(float64(n))))
		l.rows = divideUp(n, l.columns)
	}
	l.fit()
	return l
}

func (l *layout) tiles() int64 { return l.drawn[gridDown] * l.drawn[gridAcross] * l.drawn[batch] }

// gap returns the pixels around each tile.
func (l *layout) gap() int64 {
	if l.tiles() == 1 {
		return 0
	}
	return 4
}

// minSide keeps a long thin tensor from being drawn as a line.
const minSide = 64

// fit chooses the scaling. It draws elements as squares, unless that would make
// the picture too thin.
func (l *layout) fit() {
	height, width := l.drawn[down], l.drawn[across]
	roomY, roomX := (maxSide-l.gap())/l.rows-l.gap(), (maxSide-l.gap())/l.columns-l.gap()
	pool := max(divideUp(height, roomY), divideUp(width, roomX))
	zoom := min(roomY/divideUp(height, pool), roomX/divideUp(width, pool), minSide)
	scale := func(length, tiles int64) scaling {
		least := minSide / tiles
		s := scaling{pool: min(pool, max(length/least, 1))}
		s.cells = divideUp(length, s.pool)
		s.zoom = max(zoom, divideUp(least, s.cells))
		return s
	}
	l.y, l.x = scale(height, l.rows), scale(width, l.columns)
}

func divideUp(a, b int64) int64 { return (a + b - 1) / b }

// include moves the part that is drawn, if need be, so that it holds the tile of an element.
func (l *layout) include(index, shape []int64) {
	for axis, r := range l.roles {
		if shown := l.shown[axis]; r != channel && index[axis] >= shown {
			l.start[axis] = min(index[axis]-shown/2, shape[axis]-shown)
		}
	}
}

// crop returns the view operation that selects the elements to draw.
func (l *layout) crop() string {
	subscripts := make([]string, len(l.shown))
	for axis, length := range l.shown {
		subscripts[axis] = fmt.Sprintf("%d:%d", l.start[axis], l.start[axis]+length)
	}
	return strings.Join(subscripts, ",")
}

// String describes how the shape was interpreted, and what was left out.
func (l *layout) String() string {
	size := fmt.Sprintf("%d×%d", l.whole[down], l.whole[across])
	if l.whole[channel] > 1 {
		size += " in colour"
	}
	moved := slices.ContainsFunc(l.start, func(start int64) bool { return start > 0 })
	part := func(r role) string {
		if l.drawn[r] < l.whole[r] && moved {
			return fmt.Sprintf("%d of %d", l.drawn[r], l.whole[r])
		} else if l.drawn[r] < l.whole[r] {
			return fmt.Sprintf("the first %d of %d", l.drawn[r], l.whole[r])
		}
		return fmt.Sprint(l.whole[r])
	}
	switch {
	case l.whole[batch] > 1:
		size = fmt.Sprintf("%s tiles of %s", part(batch), size)
	case l.tiles() > 1:
		size = fmt.Sprintf("tiles of %s, in %s rows and %s columns", size, part(gridDown), part(gridAcross))
	}
	if moved {
		size += ", from @" + l.crop()
	}
	if l.y.pool*l.x.pool > 1 {
		size += fmt.Sprintf(", averaged in blocks of %d×%d", l.y.pool, l.x.pool)
	}
	return size
}
