package inspect

import (
	"context"
	"math"
	"slices"
)

const maxBins = 16

// Histogram counts the finite values, as numpy.histogram would with these edges:
// a bin includes its lower edge, and the last bin both.
type Histogram struct {
	Edges  []float64 `json:"edges"`
	Counts []int64   `json:"counts"`

	// Integers says that the edges are whole numbers, and that the last edge is
	// above every value.
	Integers bool `json:"-"`
}

// histogram returns nil if no value is finite.
func (s sample) histogram(ctx context.Context, m moments) (*Histogram, error) {
	if m.finite == 0 {
		return nil, nil
	}
	h := newHistogram(m, isInteger(s.View.DType()))
	if len(h.Counts) == 1 {
		h.Counts[0] = m.finite
		return h, nil
	}
	add := func(counts [maxBins]int64, times int64) {
		for bin := range h.Counts {
			h.Counts[bin] += counts[bin] * times
		}
	}
	add(h.count([]float64{0}), s.zeros)
	return h, reduce(ctx, s.floats, h.count, func(counts [maxBins]int64) { add(counts, 1) })
}

func newHistogram(m moments, integers bool) *Histogram {
	h := &Histogram{Edges: []float64{m.min}, Integers: integers && m.magnitude() < exactIntegers/2}
	if h.Integers {
		// Every bin must cover the same number of integers. Otherwise the counts would
		// alternate between high and low even for uniform data.
		width := math.Ceil((m.max - m.min + 1) / maxBins)
		for edge := m.min; edge <= m.max; edge += width {
			h.Edges = append(h.Edges, edge+width)
		}
	} else {
		for i := 1; i < maxBins; i++ {
			fraction := float64(i) / maxBins
			if edge := m.min*(1-fraction) + m.max*fraction; slices.Max(h.Edges) < edge && edge < m.max {
				h.Edges = append(h.Edges, edge)
			}
		}
		h.Edges = append(h.Edges, m.max)
	}
	h.Counts = make([]int64, len(h.Edges)-1)
	return h
}

func (h *Histogram) count(values []float64) (counts [maxBins]int64) {
	last := len(h.Counts) - 1
	low, high := h.Edges[0], h.Edges[last+1]
	var edges [maxBins + 1]float64
	copy(edges[:], h.Edges)
	edges[last+1] = math.Inf(1)

	scale := scaleToUnit(max(-low, high)) // high - low itself could overflow
	origin := low * scale
	perUnit := float64(last+1) / (high*scale - origin)
	for _, x := range values {
		if !(x >= low && x <= high) {
			continue
		}
		// Rounding may put the estimate on the wrong side of an edge.
		bin := min(int((x*scale-origin)*perUnit), last)
		for x < edges[bin] {
			bin--
		}
		for x >= edges[bin+1] {
			bin++
		}
		counts[bin]++
	}
	return counts
}
