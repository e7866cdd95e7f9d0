package tree

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"ndfs/internal/formats"
)

// Validate returns an error if a pattern in Containers is not valid.
func (o Options) Validate() error {
	for _, pattern := range o.Containers {
		if _, err := path.Match(pattern, ""); err != nil || strings.Contains(pattern, "/") {
			return fmt.Errorf("%q is not a pattern for a file's name, such as '*.weights'", pattern)
		}
	}
	return nil
}

// isContainerName reports whether a file's name alone makes it a container.
func (t *Tree) isContainerName(name string) bool {
	return formats.HasContainerEnding(name) || slices.ContainsFunc(t.opts.Containers, func(pattern string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(name)) // Validate has checked the pattern
		return matched
	})
}
