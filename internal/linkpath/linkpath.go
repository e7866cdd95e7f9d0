// Package linkpath follows symbolic links without touching forbidden places,
// such as a mount whose daemon is the caller, or is stuck.
package linkpath

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// maxLinks is the kernel's own bound on one resolution.
const maxLinks = 40

// Absolute puts the current directory, named without links, before a relative
// path. Unlike filepath.Abs it cleans nothing: after a link, ".." is not what
// cleaning takes it for.
func Absolute(path string) (string, error) {
	if filepath.IsAbs(path) {
		return path, nil
	}
	dir, err := syscall.Getwd()
	if err != nil {
		return "", fmt.Errorf("%s is relative, and the current directory is lost: %w", path, err)
	}
	return dir + "/" + path, nil
}

// Follow resolves an absolute path as the kernel would, except that what does
// not exist, or is forbidden, is taken as written.
func Follow(path string, forbidden func(path string) bool) string {
	at, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		var target string
		if links < maxLinks && !forbidden(next) {
			target, _ = os.Readlink(next) // empty for anything but a link
		}
		if target == "" {
			at = next
			continue
		}
		if links++; filepath.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return at
}

// Within reports whether a path is dir or lies beneath it. Both are clean.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && dir != "" && (rest == "" || rest[0] == '/' || dir == "/")
}
