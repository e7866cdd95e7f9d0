package compat

import (
	"flag"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

const apiFile = "api.txt"

var record = flag.String("record", "", "record the API of this checkout as the release `NAME`")

func TestReleasedAPI(t *testing.T) {
	current := listAPI(loadPublicPackages(t)...)
	if *record != "" {
		path := filepath.Join("testdata", *record, apiFile)
		if _, err := os.Stat(path); err == nil {
			t.Fatalf("%s exists, and the record of a release must not change", path)
		}
		testkit.WriteFile(t, path, []byte(strings.Join(current, "\n")+"\n"))
	}
	forEachRelease(t, func(t *testing.T, dir string) {
		released := strings.Split(strings.TrimSpace(string(testkit.ReadFile(t, filepath.Join(dir, apiFile)))), "\n")
		for _, line := range missingLines(released, current) {
			t.Errorf("removed or changed: %s", line)
		}
	})
}

// loadPublicPackages returns the packages that another module can import, as
// the compiler describes them.
func loadPublicPackages(t *testing.T) []*types.Package {
	goList := func(args ...string) string {
		list := testkit.Command(t, "go", append([]string{"list"}, args...)...)
		list.Dir = testkit.Root()
		return testkit.Output(t, list)
	}
	var paths []string
	for path := range strings.FieldsSeq(goList("-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...")) {
		if !isInternal(path) && !strings.HasPrefix(path, "ndfs/integration/") {
			paths = append(paths, path)
		}
	}
	// `make build` uses -trimpath too, so Go's cache usually has these files.
	compiled := make(map[string]string)
	for line := range strings.Lines(goList(append([]string{"-trimpath", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		compiled[path] = file
	}
	loader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	packages := make([]*types.Package, len(paths))
	for i, path := range paths {
		var err error
		packages[i], err = loader.Import(path)
		testkit.Must(t, err)
	}
	return packages
}

func listSource(t *testing.T, declarations string) []string {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", "package p; "+declarations, 0)
	testkit.Must(t, err)
	pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
	testkit.Must(t, err)
	return listAPI(pkg)
}

func TestTheCheckFindsBreakingChanges(t *testing.T) {
	for _, tc := range []struct{ name, before, after, reported string }{
		{"function removed", "func F() {}", "func f() {}", "func F()"},
		{"parameter changed", "func F(int) {}", "func F(int64) {}", "func F(int)"},
		{"variadic parameter added", "func F() {}", "func F(...int) {}", "func F()"},
		{"variadic parameter made a slice", "func F(...int) {}", "func F([]int) {}", "func F(...int)"},
		{"result added", "func F() {}", "func F() error { return nil }", "func F()"},
		{"constraint narrowed", "func F[T any]() {}", "func F[T comparable]() {}", "func F[T any]()"},
		{"method removed", "type T int; func (*T) M() {}", "type T int", "method (*T) M()"},
		{"method changed", "type T int; func (*T) M() {}", "type T int; func (*T) M(int) {}", "method (*T) M()"},
		{"receiver made a pointer", "type T int; func (T) M() {}", "type T int; func (*T) M() {}", "method (T) M()"},
		{"promoted method removed", "type T struct{ e }; type e int; func (*e) M() {}", "type T struct{}", "method (*T) M()"},
		{"field removed", "type T struct{ A, B int }", "type T struct{ A int }", "field T.B int"},
		{"field changed", "type T struct{ A func(int) }", "type T struct{ A func(uint) }", "field T.A func(int)"},
		{"field moved to an embedded type", "type T struct{ A int }", "type T struct{ e }; type e struct{ A int }", "field T.A int"},
		{"promoted field removed", "type T struct{ *e }; type e struct{ A int }", "type T struct{}", "promoted field T.A int"},
		{"field removed behind an alias", "type T = e; type e struct{ A int }", "type T = e; type e struct{}", "field T.A int"},
		{"constant's value changed", "const C = 1", "const C = 2", "const C untyped int = 1"},
		{"constant given a type", "const C = 1", "const C int = 1", "const C untyped int = 1"},
		{"constant inserted before another", "const (A = iota; B)", "const (A = iota; N; B)", "const B untyped int = 1"},
		{"variable changed", "var V chan int", "var V <-chan int", "var V chan int"},
		{"underlying type changed", "type T uint8", "type T uint16", "type T uint8"},
		{"interface gains a method", "type I interface{ A() }", "type I interface{ A(); B() }", "type I requires only {A}"},
		{"interface gains an unexported method", "type I interface{ A() }", "type I interface{ A(); b() }", "type I requires only {A}"},
		{"interface embeds another", "type I interface{ A() }", "type I interface{ A(); error }", "type I requires only {A}"},
		{"interface's method changed", "type I interface{ A() }", "type I interface{ A(int) }", "method (I) A()"},
		{"struct gains a slice", "type T struct{ A int }", "type T struct{ A int; b []int }", "type T is comparable"},
		{"struct's part gains a map", "type T struct{ e e }; type e struct{}", "type T struct{ e e }; type e struct{ m map[int]int }", "type T is comparable"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if got := missingLines(listSource(t, tc.before), listSource(t, tc.after)); len(got) != 1 || got[0] != "p: "+tc.reported {
				t.Errorf("reported %q; want only %q", got, tc.reported)
			}
		})
	}
}

func TestTheCheckAllowsCompatibleChanges(t *testing.T) {
	for _, tc := range []struct{ name, before, after string }{
		{"additions", "type T struct{ A int }", "type T struct{ A, B int }; func (T) M() {}; func F() {}; const C = 1"},
		{"unexported names", "type T struct{ a int }; func f() {}", "type T struct{ b string }"},
		{"parameters renamed", "func F(a int, f func(b int)) (c int) { return }", "func F(x int, g func(y int)) int { return 0 }"},
		{"another spelling of a type", "func F([]byte, interface{}) {}", "func F([]uint8, any) {}"},
		{"receiver made a value", "type T int; func (*T) M() {}", "type T int; func (T) M() {}"},
		{"type moved behind an alias", "type T struct{ A int }; func F(T) {}", "type T = e; type e struct{ A int }; func F(e) {}"},
		{"closed interface gains a method", "type I interface{ a() }", "type I interface{ a(); B() }"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if got := missingLines(listSource(t, tc.before), listSource(t, tc.after)); len(got) > 0 {
				t.Errorf("reported %q; want nothing", got)
			}
		})
	}
}
