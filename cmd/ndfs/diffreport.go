package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"ndfs"
	"ndfs/internal/compare"
	"ndfs/internal/text"
)

// diffReport is what diff prints, and its JSON.
type diffReport struct {
	Equal bool `json:"equal"`
	// Tensors counts the names on either side.
	Tensors     int                `json:"tensors"`
	Differences []tensorDifference `json:"differences"`
	// Largest is that of all tensors, within the tolerance or not.
	Largest *largestDifference `json:"largest"`
	// Skipped names the tensors that ndfs cannot read.
	Skipped []string `json:"skipped"`
}

type tensorDifference struct {
	Name      string             `json:"name"`
	A         *typeAndShape      `json:"a"`
	B         *typeAndShape      `json:"b"`
	Compared  int64              `json:"compared"`
	Differing int64              `json:"differing"`
	Largest   *largestDifference `json:"largest"`
}

type typeAndShape struct {
	DType string  `json:"dtype"`
	Shape []int64 `json:"shape"`
}

type largestDifference struct {
	Name       string     `json:"name"`
	Difference numberText `json:"difference"`
	Index      []int64    `json:"index"`
	A          numberText `json:"a"`
	B          numberText `json:"b"`
	distance   float64
}

// numberText is a string in JSON only if it is a NaN, an infinity or a complex number.
type numberText string

func (n numberText) MarshalJSON() ([]byte, error) {
	if json.Valid([]byte(n)) {
		return []byte(n), nil
	}
	return json.Marshal(strings.ToLower(strings.TrimPrefix(string(n), "+")))
}

func newDiffReport(comparisons []ndfs.Comparison, skipped []string) diffReport {
	r := diffReport{Tensors: len(comparisons), Differences: []tensorDifference{}, Skipped: skipped}
	for _, c := range comparisons {
		var largest *largestDifference
		if d := c.Largest; d != nil {
			largest = &largestDifference{c.Name, numberText(strconv.FormatFloat(d.Distance, 'g', -1, 64)), d.Index, numberText(d.A), numberText(d.B), d.Distance}
			if r.Largest == nil || compare.Order(d.Distance, r.Largest.distance) > 0 {
				r.Largest = largest
			}
		}
		if !c.Equal() {
			r.Differences = append(r.Differences, tensorDifference{c.Name, typeAndShapeOf(c.A), typeAndShapeOf(c.B), c.Compared, c.Differing, largest})
		}
	}
	r.Equal = len(r.Differences) == 0 && len(skipped) == 0
	return r
}

func typeAndShapeOf(info *ndfs.TensorInfo) *typeAndShape {
	if info == nil {
		return nil
	}
	return &typeAndShape{info.DType.String(), info.Shape}
}

// lines has one for each tensor that differs, and then a summary.
func (r diffReport) lines() (lines []string) {
	for _, d := range r.Differences {
		lines = append(lines, text.Escape(d.Name+": "+d.String()))
	}
	summary := fmt.Sprintf("%s of %s", humanize.Comma(int64(len(r.Differences))), text.Count(r.Tensors, "tensor"))
	switch {
	case len(r.Differences) > 0:
		summary = "different: " + summary
	case !r.Equal:
		summary = "no difference in the " + text.Count(r.Tensors, "tensor") + " that ndfs can read"
	case r.Largest != nil:
		summary = "equal within the tolerance: " + text.Count(r.Tensors, "tensor")
	default:
		summary = "equal: " + text.Count(r.Tensors, "tensor")
	}
	if r.Largest != nil {
		summary += fmt.Sprintf("; the largest difference is in %s: %s", r.Largest.Name, r.Largest)
	}
	return append(lines, text.Escape(summary))
}

func (d tensorDifference) String() string {
	switch {
	case d.B == nil:
		return fmt.Sprintf("only in A, %s %s", d.A.DType, text.Index(d.A.Shape))
	case d.A == nil:
		return fmt.Sprintf("only in B, %s %s", d.B.DType, text.Index(d.B.Shape))
	}
	var parts []string
	if d.A.DType != d.B.DType {
		parts = append(parts, fmt.Sprintf("type %s against %s", d.A.DType, d.B.DType))
	}
	if !slices.Equal(d.A.Shape, d.B.Shape) {
		parts = append(parts, fmt.Sprintf("shape %s against %s", text.Index(d.A.Shape), text.Index(d.B.Shape)))
	}
	switch {
	case d.Differing > 0:
		parts = append(parts, fmt.Sprintf("differs in %s of %s, at most by %s", humanize.Comma(d.Differing), text.Count(int(d.Compared), "element"), d.Largest))
	case d.Largest != nil:
		parts = append(parts, fmt.Sprintf("within the tolerance, at most by %s", d.Largest))
	case d.Compared > 0:
		parts = append(parts, "the same values")
	}
	return strings.Join(parts, "; ")
}

func (l *largestDifference) String() string {
	return fmt.Sprintf("%.6g at %s (%s against %s)", l.distance, text.Index(l.Index), l.A, l.B)
}
