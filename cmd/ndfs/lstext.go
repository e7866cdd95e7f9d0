package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"ndfs"
	"ndfs/format"
	"ndfs/internal/text"
)

const (
	// listedEntries is the most skipped entries, or warnings, that get a line each. More
	// are grouped by reason, in at most as many lines.
	listedEntries = 8
	namesInGroup  = 3
	metadataLines = 3
	// briefColumns bounds a name or a value in a line that sums up.
	briefColumns = 40
)

func tensorLines(page text.Page, info ndfs.Info, tensors []*ndfs.Tensor) []string {
	rows, remarks := [][]string{{"NAME", "DTYPE", "SHAPE", "SIZE"}}, []string{""}
	var total int64
	for _, tensor := range tensors {
		t := tensor.Info()
		rows = append(rows, []string{text.Printable(t.Name), t.DType.String(), text.Index(t.Shape), text.Size(t.Bytes)})
		remarks, total = append(remarks, remarkOn(t)), total+t.Bytes
	}
	skipped := make([]format.Warning, len(info.Skipped))
	for i, s := range info.Skipped {
		skipped[i] = format.Warning{Name: s.Name, Reason: s.Reason}
	}
	summary := fmt.Sprintf("%s, %s (%s)", text.Count(len(tensors), "tensor"), text.Size(total), info.Format)
	lines := page.Table(rows, remarks)
	for _, line := range slices.Concat(entryLines("skipped", skipped), entryLines("warning", info.Warnings), briefMetadata(info.Metadata, page.Width), []string{summary}) {
		lines = append(lines, page.Fold(line)...)
	}
	return lines
}

func remarkOn(t ndfs.TensorInfo) string {
	var remarks []string
	if t.SameAs != "" {
		remarks = append(remarks, "same as "+text.Printable(t.SameAs))
	}
	if t.Sparse != "" {
		remarks = append(remarks, t.Sparse)
	}
	if q := t.Quantization; q != nil && q.PerChannel {
		remarks = append(remarks, fmt.Sprintf("quantized: %s, axis %d", text.Escape(q.Scheme), q.Axis))
	} else if q != nil {
		remarks = append(remarks, fmt.Sprintf("quantized: %s, scale %.4g, zero point %d", text.Escape(q.Scheme), q.Scale, q.ZeroPoint))
	}
	if p := t.Placement; p != nil {
		remarks = append(remarks, fmt.Sprintf("DTensor of %s: %s on mesh %s", text.Index(p.Shape), text.Escape(strings.Join(p.Placements, ", ")), text.Index(p.Mesh)))
	}
	if len(remarks) == 0 {
		return ""
	}
	return "(" + strings.Join(remarks, "; ") + ")"
}

// entryLines lists skipped entries or warnings, and sums up a long list.
func entryLines(label string, entries []format.Warning) (lines []string) {
	if len(entries) <= listedEntries {
		for _, e := range entries {
			lines = append(lines, fmt.Sprintf("%s: %s: %s", label, text.Printable(e.Name), text.Escape(e.Reason)))
		}
		return lines
	}
	var reasons []string
	names := make(map[string][]string)
	for _, e := range entries {
		if names[e.Reason] == nil {
			reasons = append(reasons, e.Reason)
		}
		names[e.Reason] = append(names[e.Reason], text.Shorten(text.Printable(e.Name), briefColumns))
	}
	slices.SortStableFunc(reasons, func(a, b string) int { return len(names[b]) - len(names[a]) })
	for _, reason := range reasons[:min(len(reasons), listedEntries)] {
		some := strings.Join(names[reason][:min(len(names[reason]), namesInGroup)], ", ")
		if more := len(names[reason]) - namesInGroup; more > 0 {
			some += fmt.Sprintf(" and %d more", more)
		}
		lines = append(lines, fmt.Sprintf("%s: %s: %s", label, some, text.Escape(reason)))
	}
	return append(lines, fmt.Sprintf("%s: %d in all, which --json lists", label, len(entries)))
}

// briefMetadata returns the first keys and their values, in a few lines.
func briefMetadata(metadata json.RawMessage, width int) (lines []string) {
	const label = "metadata: "
	pairs := metadataPairs(metadata)
	for len(pairs) > 0 && len(lines) < metadataLines {
		line := label + pairs[0]
		for pairs = pairs[1:]; len(pairs) > 0 && len(line)+len(", ")+len(pairs[0]) <= width; pairs = pairs[1:] {
			line += ", " + pairs[0]
		}
		lines = append(lines, text.Shorten(line, width))
	}
	if len(pairs) > 0 {
		lines = append(lines, fmt.Sprintf("%s%s, which --json lists", label, text.Count(len(pairs), "more key")))
	}
	return lines
}

// metadataPairs returns KEY=VALUE for each key of a JSON object, in stored order.
func metadataPairs(metadata json.RawMessage) (pairs []string) {
	decoder := json.NewDecoder(bytes.NewReader(metadata))
	for _, err := decoder.Token(); err == nil && decoder.More(); {
		var key json.Token
		var value json.RawMessage
		if key, err = decoder.Token(); err == nil {
			err = decoder.Decode(&value)
		}
		if err == nil {
			pairs = append(pairs, text.Shorten(text.Printable(fmt.Sprint(key)), briefColumns)+"="+briefValue(value))
		}
	}
	return pairs
}

func briefValue(value json.RawMessage) string {
	var items []json.RawMessage
	brief := string(value)
	if len(value) > briefColumns && json.Unmarshal(value, &items) == nil {
		return "[" + text.Count(len(items), "item") + "]"
	}
	_ = json.Unmarshal(value, &brief) // a string loses its quotes, and any other value stays JSON
	return text.Shorten(text.Escape(brief), briefColumns)
}

func entryTable(page text.Page, entries []ndfs.Entry) []string {
	rows := [][]string{{"NAME", "KIND", "SIZE"}}
	for _, entry := range entries {
		size := "-"
		if entry.Kind == ndfs.KindFile {
			size = text.Size(entry.Size)
		}
		rows = append(rows, []string{text.Printable(entry.Name), string(entry.Kind), size})
	}
	return page.Table(rows, nil)
}
