// Package linkpath resolves symbolic links without accessing paths that the caller
// forbids. Access to a FUSE mount can hang, if its daemon is stuck or is the
// calling process.
package linkpath

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// maxLinks is how many links Linux follows to resolve one path.
const maxLinks = 40

// Absolute joins a relative path to the real path of the current directory. Unlike
// filepath.Abs, it does not clean the result. Cleaning would be wrong for
// "link/..", which names the parent of the link's target.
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

// Follow resolves an absolute path as the kernel would. A part of the path that
// does not exist, or for which forbidden is true, is kept as it is written.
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

// Within reports whether path is dir or lies beneath it. Both must be clean.
// Nothing is within an empty dir.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && dir != "" && (rest == "" || rest[0] == '/' || dir == "/")
}
