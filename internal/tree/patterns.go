package tree

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"ndfs/internal/formats"
)

// Validate reports what is wrong with the options.
func (o Options) Validate() error {
	for _, pattern := range o.Containers {
		if _, err := path.Match(pattern, ""); err != nil || strings.Contains(pattern, "/") {
			return fmt.Errorf("%q is not a pattern for a file's name, such as '*.weights'", pattern)
		}
	}
	return nil
}

func (t *Tree) namesContainer(name string) bool {
	return formats.HasContainerEnding(name) || slices.ContainsFunc(t.opts.Containers, func(pattern string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(name)) // validated
		return matched
	})
}
