package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"ndfs/internal/inspect"
	"ndfs/internal/text"
)

// barCells is the width of a histogram's longest bar.
const barCells = 40

// showStyle says how text may be decorated.
type showStyle struct{ colour bool }

func (s showStyle) alarm(line string, raised bool) string {
	if s.colour && raised {
		return "\x1b[1;31m" + line + "\x1b[0m"
	}
	return line
}

func (s showStyle) tensor(r inspect.Report) string {
	lines := []string{fmt.Sprintf("%s  %s  %s  %s", text.Printable(r.Name), r.DType, text.Index(r.Shape), text.Size(r.Bytes)), ""}
	if r.Statistics == nil {
		lines = append(lines, "No statistics: ndfs does not read "+r.DType+" as numbers.")
	} else {
		if r.Magnitudes {
			lines = append(lines, "Figures are of the magnitudes.")
		}
		if r.Cast != "" {
			lines = append(lines, "Figures are of the real values, as @"+r.Cast+" gives them.")
		}
		figures := align([][]string{append([]string{"count"}, figureNames...), append([]string{humanize.Comma(r.Statistics.Count)}, figuresOf(r.Statistics)...)}, 0)
		lines = append(lines, figures[0], s.alarm(figures[1], r.Bad()))
		if first := r.Statistics.FirstNaN; first != nil {
			lines = append(lines, "", "The first NaN is at "+text.Index(first)+".")
		}
	}
	if r.Corners != nil {
		lines = append(append(lines, ""), cornerLines(r.Corners)...)
	}
	if r.Histogram != nil {
		lines = append(append(lines, ""), histogramLines(r.Histogram)...)
	}
	return strings.Join(lines, "\n") + "\n"
}

// container returns a table, with the bad ones marked.
func (s showStyle) container(reports []inspect.Report) string {
	rows := [][]string{append([]string{"  name", "dtype", "shape"}, figureNames...)}
	var notes []string
	var bytes int64
	var nonFinite, unexamined int
	for _, r := range reports {
		mark := "  "
		if r.Bad() {
			mark = "! "
		}
		rows = append(rows, append([]string{mark + text.Printable(r.Name), r.DType, text.Index(r.Shape)}, figuresOf(r.Statistics)...))
		bytes += r.Bytes
		if r.Error != "" {
			notes = append(notes, "! "+text.Printable(r.Name)+": "+text.Printable(r.Error))
		}
		if r.Statistics == nil {
			unexamined++
		} else if r.Bad() {
			nonFinite++
		}
	}
	lines := align(rows, 3)
	for i, r := range reports {
		if r.Statistics != nil && r.Statistics.FirstNaN != nil {
			lines[i+1] += "  first NaN at " + text.Index(r.Statistics.FirstNaN)
		}
		lines[i+1] = s.alarm(lines[i+1], r.Bad())
	}
	summary := fmt.Sprintf("%s, %s, %d with NaN or infinity", text.Count(len(reports), "tensor"), text.Size(bytes), nonFinite)
	if unexamined > 0 {
		summary += fmt.Sprintf(", %d not examined", unexamined)
	}
	return strings.Join(slices.Concat(lines, []string{"", summary}, notes), "\n") + "\n"
}

var figureNames = []string{"min", "max", "mean", "std", "NaN", "inf"}

func figuresOf(s *inspect.Statistics) []string {
	if s == nil {
		return slices.Repeat([]string{"-"}, len(figureNames))
	}
	return []string{brief(s.Min), brief(s.Max), brief(s.Mean), brief(s.Std), humanize.Comma(s.NaN), humanize.Comma(s.Inf)}
}

// briefDigits is how many significant digits a table shows.
const briefDigits = 5

// brief rounds all but integers.
func brief(n inspect.Number) string {
	exact := string(n)
	if exact == "" {
		return "-"
	}
	if !strings.ContainsAny(exact, ".e") {
		return exact
	}
	z, err := strconv.ParseComplex(strings.Replace(exact, "j", "i", 1), 128)
	if err != nil {
		return exact
	}
	if strings.HasSuffix(exact, "j") {
		return strings.ToLower(fmt.Sprintf("%.*g%+.*gj", briefDigits, real(z), briefDigits, imag(z)))
	}
	return strconv.FormatFloat(real(z), 'g', briefDigits, 64)
}

func cornerLines(c *inspect.Corners) []string {
	var rows [][]string
	for i, values := range c.Values {
		row := []string{""}
		if len(c.Rows[i]) > 0 {
			row[0] = text.Index(c.Rows[i])
		}
		for _, value := range values {
			row = append(row, brief(value))
		}
		if c.ColumnsLeftOut {
			row = slices.Insert(row, 1+len(values)/2, "…")
		}
		rows = append(rows, row)
	}
	if c.RowsLeftOut {
		rows = slices.Insert(rows, len(rows)/2, []string{"…"})
	}
	return align(rows, 1)
}

func histogramLines(h *inspect.Histogram) []string {
	edges, most := edgeTexts(h), slices.Max(h.Counts)
	single := h.Integers && h.Edges[1] == h.Edges[0]+1 || h.Edges[1] == h.Edges[0]
	var rows [][]string
	for bin, n := range h.Counts {
		row := []string{edges[bin], "to", edges[bin+1], humanize.Comma(n)}
		if single {
			row = slices.Delete(row, 1, 3)
		} else if h.Integers {
			row[2] = strconv.FormatFloat(h.Edges[bin+1]-1, 'f', 0, 64)
		}
		rows = append(rows, row)
	}
	lines := align(rows, 0)
	for bin, n := range h.Counts {
		if n > 0 {
			lines[bin] += "  " + histogramBar(float64(n)/float64(most))
		}
	}
	return lines
}

// edgeTexts prints the edges in as few digits as tell them apart.
func edgeTexts(h *inspect.Histogram) []string {
	texts := make([]string, len(h.Edges))
	for digits := briefDigits - 1; ; digits++ {
		for i, edge := range h.Edges {
			if texts[i] = strconv.FormatFloat(edge, 'g', digits, 64); h.Integers {
				texts[i] = strconv.FormatFloat(edge, 'f', 0, 64)
			}
		}
		if len(slices.Compact(slices.Clone(texts))) == len(slices.Compact(slices.Clone(h.Edges))) {
			return texts
		}
	}
}

// histogramBar is never empty, so that a lone outlier shows.
func histogramBar(share float64) string {
	eighths := max(int(share*barCells*8+0.5), 1)
	return strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}

// widestColumn keeps one very long name from widening every row.
const widestColumn = 80

// align pads cells into columns: the given number on the left, the rest on the right.
func align(rows [][]string, left int) []string {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			if width := utf8.RuneCountInString(cell); width <= widestColumn {
				widths[i] = max(widths[i], width)
			}
		}
	}
	lines := make([]string, len(rows))
	for n, row := range rows {
		var cells []string
		for i, cell := range row {
			switch padding := strings.Repeat(" ", max(widths[i]-utf8.RuneCountInString(cell), 0)); {
			case cell+padding == "":
			case i < left:
				cells = append(cells, cell+padding)
			default:
				cells = append(cells, padding+cell)
			}
		}
		lines[n] = strings.TrimRight(strings.Join(cells, "  "), " ")
	}
	return lines
}
