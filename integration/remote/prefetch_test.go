package remote_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
)

// A prefetch can hold only some of its files in the cache at once, and none of them
// without the mount's socket. The others must not evict each other unnoticed.
func TestPrefetchFailsIfItsFilesEvictEachOther(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for i := range 600 {
		testkit.WriteFile(t, filepath.Join(dir, "many", fmt.Sprint(i)), model().data[:32<<10])
	}
	store := lights3.Start(t, dir)
	store.Set(lights3.Link{})
	m := testkit.MountEnv(t, store.Env(), store.URL("many"), "--cache-dir", smallDisk(t, "16m")+"/cache", "--cache-size", "1G")
	testkit.Fails(t, testkit.NDFS(t, "prefetch", m.Dir), 1, "had no room")

	var status struct{ Socket string }
	m.Status(&status)
	testkit.Must(t, os.Remove(status.Socket))
	testkit.Fails(t, testkit.NDFS(t, "prefetch", m.Dir), 1, "had no room")
	testkit.Contains(t, testkit.Run(t, "prefetch", m.Path("1"), m.Path("2")), "2 files")
}
