package inspect

import (
	"fmt"
	"image/color"
	"math"
	"slices"

	"ndfs/format"
)

// ramp is a run of evenly spaced colours.
type ramp struct {
	name  string
	stops [][3]float64
}

var (
	grey      = ramp{"black to white", [][3]float64{{0, 0, 0}, {255, 255, 255}}}
	diverging = ramp{"blue to white to red", [][3]float64{{20, 60, 140}, {90, 160, 210}, {250, 250, 250}, {235, 130, 95}, {150, 15, 35}}}
	heat      = ramp{"dark blue to yellow", [][3]float64{{15, 15, 60}, {45, 85, 145}, {35, 150, 150}, {130, 200, 110}, {250, 235, 70}}}

	// No ramp has either of these.
	nanColour = color.RGBA{0xff, 0, 0xff, 0xff}
	infColour = color.RGBA{0, 0xff, 0, 0xff}
)

// outliers is the fraction of cells at each end that may fall outside the colour
// scale. Otherwise a few large weights would give all the others the same colour.
const outliers = 0.002

// palette colours the values from low to high.
type palette struct {
	ramp
	low, high float64
}

func choosePalette(cells []float64, l *layout, dtype format.DType) palette {
	sorted := slices.DeleteFunc(slices.Clone(cells), func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) })
	if len(sorted) == 0 {
		return palette{grey, 0, 1}
	}
	slices.Sort(sorted)
	least, most := sorted[0], sorted[len(sorted)-1]
	skipped := int(outliers * float64(len(sorted)))
	low, high := sorted[skipped], sorted[len(sorted)-1-skipped]
	if low == high {
		low, high = least, most // only the outliers differ, so include them
	}
	inColour, limit := l.drawn[channel] > 1, max(-low, high)
	switch {
	case inColour && dtype == format.Uint8:
		return palette{grey, 0, 255}
	case inColour && least < 0:
		return palette{grey, -limit, limit}
	case inColour || dtype == format.Uint8 || dtype == format.Bool || l.tiles() > 1 && least >= 0:
		return palette{grey, min(least, 0), most}
	case low < 0 && high > 0:
		return palette{diverging, -limit, limit}
	default:
		return palette{heat, low, high}
	}
}

// of returns the colour of one value, or of three values taken as red, green and
// blue.
func (p palette) of(values []float64) color.RGBA {
	switch {
	case slices.ContainsFunc(values, math.IsNaN):
		return nanColour
	case slices.ContainsFunc(values, isInf):
		return infColour
	}
	var rgb [3]uint8
	for i := range rgb {
		position := p.fraction(values[i%len(values)]) * float64(len(p.stops)-1)
		stop := min(int(position), len(p.stops)-2)
		from, to := p.stops[stop][i], p.stops[stop+1][i]
		rgb[i] = uint8(from + (to-from)*(position-float64(stop)) + 0.5)
	}
	return color.RGBA{rgb[0], rgb[1], rgb[2], 0xff}
}

func isInf(x float64) bool { return math.IsInf(x, 0) }

// fraction returns where x lies on the scale, from 0 to 1.
func (p palette) fraction(x float64) float64 {
	switch {
	case x <= p.low:
		return 0
	case x >= p.high:
		return 1
	}
	scale := scaleToUnit(max(-p.low, p.high))
	return (x*scale - p.low*scale) / (p.high*scale - p.low*scale)
}

func (p palette) legend(cells []float64) string {
	text := fmt.Sprintf("%s is %.4g to %.4g", p.name, p.low, p.high)
	if slices.ContainsFunc(cells, math.IsNaN) {
		text += "; NaN is magenta"
	}
	if slices.ContainsFunc(cells, isInf) {
		text += "; infinity is green"
	}
	return text
}
