// Package layers keeps the imports pointing one way.
package layers

import (
	"slices"
	"strings"
	"testing"

	"ndfs/internal/linkpath"
	"ndfs/internal/testkit"
)

// layers runs from the top down. A package may import those beneath its own
// directory and those of later lines, but none that shares its line.
var layers = [][]string{
	{"cmd"},
	{"fs", "internal/control", "internal/mount", "internal/telemetry", "internal/location"},
	{"internal/tree"},
	{"internal/export", "internal/inspect"},
	{"internal/view"},
	{"internal/catalog", "internal/cast"},
	{"internal/cache", "internal/detect"},
	{"internal/extent", "format", "remote", "mmapio", "accel"},
	{"internal/fdconn", "internal/linkpath"},
}

// confined names the only parts that may use a library.
var confined = map[string][]string{
	"github.com/hanwen/go-fuse":    {"fs", "internal/mount"},
	"github.com/aws":               {"remote"},
	"github.com/colinmarc/hdfs":    {"remote"},
	"github.com/edsrzf/mmap-go":    {"mmapio"},
	"github.com/spf13":             {"cmd"},
	"github.com/prometheus":        {"internal/telemetry"},
	"ndfs/internal/testkit":        nil,
	"github.com/coreos/go-systemd": {"cmd"},
}

func place(t *testing.T, importPath string) (part string, layer int) {
	for layer, parts := range layers {
		for _, part := range parts {
			if linkpath.Within(importPath, "ndfs/"+part) {
				return part, layer
			}
		}
	}
	t.Fatalf("%s is in no layer", importPath)
	return "", 0
}

func TestImportsPointDown(t *testing.T) {
	list := testkit.Command(t, "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	list.Dir = testkit.Root()
	for line := range strings.Lines(testkit.Output(t, list)) {
		paths := strings.Fields(line)
		if len(paths) == 1 || linkpath.Within(paths[0], "ndfs/integration") || linkpath.Within(paths[0], "ndfs/internal/testkit") {
			continue
		}
		part, layer := place(t, paths[0])
		for _, imported := range paths[1:] {
			for library, users := range confined {
				if linkpath.Within(imported, library) && !slices.Contains(users, part) {
					t.Errorf("%s imports %s, which is for %q", paths[0], imported, users)
				}
			}
			if linkpath.Within(imported, "ndfs") {
				if other, otherLayer := place(t, imported); other != part && otherLayer <= layer {
					t.Errorf("%s imports %s, which is not beneath it", paths[0], imported)
				}
			}
		}
	}
}
