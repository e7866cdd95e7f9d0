package formats

import (
	"fmt"

	"ndfs/format"
)

// SetOf returns the set of a container that Open found to have Files.
func SetOf(container *format.Container) *Set {
	set := dataSet(container, 1)
	set.Confined = true
	return set
}

// dataSet returns the set of a container whose Files start with so many leaders.
func dataSet(container *format.Container, leaders int) *Set {
	const entryBytes = 256
	return &Set{
		Files: container.Files[leaders:], Bytes: int64(len(container.Tensors)+len(container.Members)) * entryBytes,
		Join: func(parts []Part) (*format.Container, error) { return container, checkSizes(container, parts) },
	}
}

// checkSizes checks the spans and members that a parser could not, since it did not open
// their files.
func checkSizes(container *format.Container, parts []Part) error {
	type extremes struct {
		// cut is the first tensor that ends past the file, and cutEnd where it does.
		cut         string
		cutEnd, end int64
	}
	files := make([]extremes, len(parts))
	note := func(name string, file int32, end int64) {
		f := &files[file]
		if f.end = max(f.end, end); end > parts[file].Size && (f.cutEnd == 0 || end < f.cutEnd) {
			f.cut, f.cutEnd = name, end
		}
	}
	for i := range container.Tensors {
		for span := range container.Tensors[i].Spans() {
			if span.Member == 0 {
				note(container.Tensors[i].Name, span.File, span.Offset+span.Length)
			}
		}
	}
	for _, member := range container.Members {
		note(member.Name, member.File, member.Offset+member.StoredSize)
	}
	for i, f := range files {
		if f.cutEnd > 0 {
			return fmt.Errorf("data file %s is cut short in tensor %q: it has %d bytes, and at least %d are missing%s: %w",
				container.Files[i], f.cut, parts[i].Size, f.end-parts[i].Size, pointerHint(parts[i].Size), format.ErrCorrupt)
		}
	}
	return nil
}

// pointerHint goes by the size alone, since the file is not read.
func pointerHint(size int64) string {
	const shortestPointer, longestPointer = 126, 140
	if size < shortestPointer || size > longestPointer {
		return ""
	}
	return " (if it is a Git LFS pointer, run git lfs pull)"
}
