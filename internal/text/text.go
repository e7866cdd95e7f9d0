// Package text writes names, counts and sizes for people to read.
package text

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
)

// Index returns a shape or a position as text such as "[2, 3]".
func Index(numbers []int64) string { return strings.ReplaceAll(fmt.Sprint(numbers), " ", ", ") }

// Size returns text such as "1.1 MiB".
func Size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// Count returns text such as "1 file" or "1,024 files".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// AndMore returns text such as " (and 3 more)", or nothing for 0.
func AndMore(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(" (and %d more)", n)
}

// Alternatives returns text such as "a, b or c".
func Alternatives(items []string) string {
	last := len(items) - 1
	if last < 1 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:last], ", ") + " or " + items[last]
}
