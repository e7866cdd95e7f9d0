package local_test

import (
	"os"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/storetest"
	"ndfs/remote/local"
)

func TestContract(t *testing.T) {
	storetest.Run(t, storetest.Fixture{
		Store:  local.Store{},
		Dir:    t.TempDir(),
		Put:    testkit.WriteFile,
		Remove: func(t testing.TB, path string) { testkit.Must(t, os.Remove(path)) },
	})
}
