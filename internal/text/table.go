package text

import (
	"slices"
	"strings"

	"github.com/rivo/uniseg"
)

const columnGap = "  "

// Page is the room that lines of text have.
type Page struct {
	// Width counts columns.
	Width int
	// Strict is for a terminal, where no line may be wider. Otherwise each row of a
	// table stays one line, for programs such as grep.
	Strict bool
}

// Table returns rows of escaped cells as lines. The first column is as wide as the
// longest name that leaves room for the others, so that a very long name moves only
// its own row. The note after a row's last column, if any, takes no part in that.
func (p Page) Table(rows [][]string, notes []string) (lines []string) {
	widths := make([]int, len(rows[0]))
	room := p.Width
	for column := len(widths) - 1; column >= 0; column-- {
		limit := p.Width / 3
		if column == 0 {
			limit = room
		}
		for _, row := range rows {
			if width := uniseg.StringWidth(row[column]); width <= limit {
				widths[column] = max(widths[column], width)
			}
		}
		room -= widths[column] + len(columnGap)
	}
	for i, row := range rows {
		row = slices.Clone(row)
		if p.Strict && uniseg.StringWidth(row[0]) > widths[0] {
			lines, row[0] = append(lines, p.Fold(row[0])...), ""
		}
		for column, cell := range row[:len(row)-1] {
			row[column] += strings.Repeat(" ", max(widths[column]-uniseg.StringWidth(cell), 0))
		}
		line := strings.Join(row, columnGap)
		switch {
		case i >= len(notes) || notes[i] == "":
			lines = append(lines, p.Fold(line)...)
		case p.Strict && uniseg.StringWidth(line+" "+notes[i]) > p.Width:
			lines = append(append(lines, p.Fold(line)...), p.Fold(columnGap+notes[i])...)
		default:
			lines = append(lines, line+" "+notes[i])
		}
	}
	return lines
}

// Fold breaks a line that is too wide for a strict page, at spaces where it can.
func (p Page) Fold(line string) (lines []string) {
	for p.Strict && uniseg.StringWidth(line) > p.Width {
		end := len(prefixOf(line, p.Width))
		if space := strings.LastIndexByte(line[:end], ' '); space > end/2 {
			end = space
		}
		lines, line = append(lines, line[:end]), columnGap+strings.TrimLeft(line[end:], " ")
	}
	return append(lines, line)
}

// Shorten cuts a text to a number of columns, and marks the cut.
func Shorten(s string, width int) string {
	if prefixOf(s, width) == s {
		return s
	}
	return prefixOf(s, width-1) + "…"
}

// prefixOf returns the longest start of s that fits in a number of columns.
func prefixOf(s string, width int) string {
	for rest, state := s, -1; rest != ""; {
		start, used := len(s)-len(rest), 0
		_, rest, used, state = uniseg.FirstGraphemeClusterInString(rest, state)
		if width -= used; width < 0 {
			return s[:start]
		}
	}
	return s
}
