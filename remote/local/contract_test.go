package local_test

import (
	"io/fs"
	"os"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/storetest"
	"ndfs/remote/local"
)

func TestContract(t *testing.T) {
	fixture := storetest.Fixture{
		Store:  local.Store{},
		Dir:    t.TempDir(),
		Put:    testkit.WriteFile,
		Remove: func(t testing.TB, path string) { testkit.Must(t, os.Remove(path)) },
		Mode: func(t testing.TB, path string) fs.FileMode {
			info, err := os.Stat(path)
			testkit.Must(t, err)
			return info.Mode().Perm()
		},
	}
	storetest.Run(t, fixture)
	storetest.RunEdits(t, fixture)
}
