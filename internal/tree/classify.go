package tree

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

var (
	containerEndings = []string{
		".params", ".nd", ".ndarray", ".npz", ".safetensors", ".pt", ".pth", ".gguf", ".rec",
		"-ubyte", "-ubyte.gz", ".mshadow",
	}
	// Any kind of file may have these, so its first bytes decide.
	probedEndings = []string{".bin", ".ckpt"}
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
	name = strings.ToLower(name)
	return endsInAny(name, containerEndings) || slices.ContainsFunc(t.opts.Containers, func(pattern string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), name) // validated
		return matched
	})
}

func needsProbe(name string) bool { return endsInAny(strings.ToLower(name), probedEndings) }

func endsInAny(name string, endings []string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) })
}
