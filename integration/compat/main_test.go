// Package compat tests the promise that a Go program written for a release of
// ndfs still compiles, and that a container saved by a release still opens.
//
// Each directory in testdata belongs to one release, and is never edited. The
// tests need no git history. To add a release, check it out and run, from the
// top of the checkout:
//
//	make build
//	go test ./integration/compat -run TestReleasedAPI -record NAME
//	python3 integration/compat/testdata/save_containers.py build/ndfs integration/compat/testdata/NAME
package compat

import (
	"path/filepath"
	"testing"

	"ndfs/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// forEachRelease runs a subtest with the directory of each release.
func forEachRelease(t *testing.T, test func(t *testing.T, dir string)) {
	records, err := filepath.Glob(filepath.Join("testdata", "*", apiFile))
	testkit.Must(t, err)
	if len(records) == 0 {
		t.Fatal("testdata holds no release")
	}
	for _, record := range records {
		dir, err := filepath.Abs(filepath.Dir(record))
		testkit.Must(t, err)
		t.Run(filepath.Base(dir), func(t *testing.T) { test(t, dir) })
	}
}
