package inspect

import (
	"image"
	"image/color"
	"image/draw"
	"math"
)

const (
	// markSide is the most pixels across that a small cell is enlarged to, if it holds
	// a NaN or an infinity. A white and a black line then go around it.
	markSide = 13
	// markedShare bounds the part of a picture that enlarged cells cover. Where there
	// are so many, they show without it.
	markedShare = 0.05
)

// mark enlarges some cells, which have one colour, so that even a lone pixel is seen.
func mark(picture *image.RGBA, cells []image.Rectangle, colour color.RGBA) {
	if len(cells) == 0 {
		return
	}
	size := picture.Rect.Size()
	side := min(markSide, int(math.Sqrt(markedShare*float64(size.X*size.Y)/float64(len(cells)))))
	if len(cells) == 1 {
		side = markSide
	}
	grow := image.Pt(max(side-cells[0].Dx(), 0)/2, max(side-cells[0].Dy(), 0)/2)
	fill := func(margin int, colour color.Color) {
		for _, cell := range cells {
			enlarged := image.Rectangle{Min: cell.Min.Sub(grow), Max: cell.Max.Add(grow)}
			draw.Draw(picture, enlarged.Inset(-margin), image.NewUniform(colour), image.Point{}, draw.Src)
		}
	}
	if side == markSide && grow != (image.Point{}) {
		fill(4, color.Black)
		fill(2, color.White)
	}
	if grow != (image.Point{}) {
		fill(0, colour)
	}
}
