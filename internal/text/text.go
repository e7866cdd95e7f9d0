// Package text writes names, counts and sizes for people to read.
package text

import (
	"strings"

	"github.com/dustin/go-humanize"
)

// Size returns text such as "1.1 MiB".
func Size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// Count returns text such as "1 file" or "1,024 files".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// Alternatives returns text such as "a, b or c". There must be at least two items.
func Alternatives(items []string) string {
	last := len(items) - 1
	return strings.Join(items[:last], ", ") + " or " + items[last]
}
