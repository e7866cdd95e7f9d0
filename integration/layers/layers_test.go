// Package layers keeps the imports pointing one way.
package layers

import (
	"slices"
	"strings"
	"testing"

	"ndfs/internal/linkpath"
	"ndfs/internal/testkit"
)

// layers gives each part its depth. A package may import those beneath its own
// directory and those of a greater depth, but none of the same depth.
var layers = []struct {
	depth int
	part  string
}{
	{10, "cmd"},
	{20, root},
	{20, "internal/doctor"},
	{30, "internal/daemon"},
	{40, "fs"},
	{40, "internal/control"},
	{40, "internal/resolve"},
	{40, "internal/staging"},
	{44, "internal/browse"},
	{44, "internal/packing"},
	{44, "internal/stores"},
	{48, "internal/config"},
	{50, "internal/mount"},
	{50, "internal/telemetry"},
	{50, "internal/tree"},
	{50, "internal/wire"},
	{60, "internal/compare"},
	{60, "internal/export"},
	{60, "internal/inspect"},
	{60, "internal/spool"},
	{65, "internal/catalog"},
	{70, "internal/view"},
	{80, "internal/cast"},
	{90, "internal/archive"},
	{90, "internal/formats"},
	{90, "internal/objects"},
	{100, "internal/cache"},
	{100, "internal/readahead"},
	{105, "internal/errkind"},
	{110, "accel"},
	{110, "format"},
	{110, "internal/extent"},
	{110, "mmapio"},
	{110, "remote"},
	{120, "internal/fdconn"},
	{120, "internal/glob"},
	{120, "internal/linkpath"},
	{120, "internal/memo"},
	{120, "internal/nested"},
	{120, "internal/text"},
	{120, "internal/typecodes"},
}

// confined names the only parts that may use a library.
var confined = map[string][]string{
	"github.com/hanwen/go-fuse":    {"fs", "internal/doctor"},
	"github.com/aws":               {"remote"},
	"github.com/colinmarc/hdfs":    {"remote"},
	"github.com/edsrzf/mmap-go":    {"mmapio"},
	"github.com/spf13":             {"cmd"},
	"github.com/prometheus":        {"internal/telemetry"},
	"ndfs/internal/testkit":        nil,
	"github.com/coreos/go-systemd": {"internal/daemon"},
}

// root is the part that holds the root package, and nothing beneath it.
const root = "."

func place(t *testing.T, importPath string) (part string, depth int) {
	for _, layer := range layers {
		if layer.part == root && importPath == "ndfs" || linkpath.Within(importPath, "ndfs/"+layer.part) {
			return layer.part, layer.depth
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
		part, depth := place(t, paths[0])
		for _, imported := range paths[1:] {
			for library, users := range confined {
				if linkpath.Within(imported, library) && !slices.Contains(users, part) {
					t.Errorf("%s imports %s, which is for %q", paths[0], imported, users)
				}
			}
			if linkpath.Within(imported, "ndfs") {
				if other, otherDepth := place(t, imported); other != part && otherDepth <= depth {
					t.Errorf("%s imports %s, which is not beneath it", paths[0], imported)
				}
			}
		}
	}
}
