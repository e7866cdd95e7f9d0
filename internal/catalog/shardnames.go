package catalog

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const manifestEnding = ".index.json"

var firstSplit = regexp.MustCompile(`(?is)^(.+)-00001-of-(\d{5})(\.gguf)$`)

// SetName returns the name of the shard set that a file of this name may lead.
func SetName(name string) (string, bool) {
	if cut := len(name) - len(manifestEnding); cut > 0 && strings.EqualFold(name[cut:], manifestEnding) {
		return name[:cut], true
	}
	if isGGUF(name) {
		if parts := firstSplit.FindStringSubmatch(name); parts != nil {
			return parts[1], true
		}
	}
	return "", false
}

func isGGUF(name string) bool {
	const ending = ".gguf"
	return len(name) > len(ending) && strings.EqualFold(name[len(name)-len(ending):], ending)
}

// splitPaths returns all the parts of a split GGUF model, given the first.
func splitPaths(first string) []string {
	parts := firstSplit.FindStringSubmatch(first)
	count, _ := strconv.Atoi(parts[2]) // five digits
	paths := make([]string, max(count, 1))
	for i := range paths {
		paths[i] = fmt.Sprintf("%s-%05d-of-%s%s", parts[1], i+1, parts[2], parts[3])
	}
	return paths
}
