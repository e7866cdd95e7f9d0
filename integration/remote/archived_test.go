package remote_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
)

// The bucket is another tenant's, so that a name with a colon also passes through a mount.
func TestArchivedObjectsAreListed(t *testing.T) {
	dir := t.TempDir()
	names := []string{"model.bin", "model.safetensors.index.json"}
	for _, name := range names {
		testkit.WriteFile(t, filepath.Join(dir, name), []byte("{}"))
	}
	light := lights3.Start(t, dir)
	var restored atomic.Bool
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") != "" && !restored.Load() {
			w.WriteHeader(http.StatusForbidden)
			_, _ = io.WriteString(w, "<Error><Code>InvalidObjectState</Code></Error>")
			return
		}
		r.URL.Path = strings.Replace(r.URL.Path, "tenant:", "", 1)
		light.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	env, source := light.EnvVia(front.URL), "s3://tenant:"+lights3.Bucket
	m := testkit.MountEnv(t, env, source)
	testkit.Contains(t, testkit.Output(t, testkit.Command(t, "ls", "-l", m.Path(""))), names...)
	if _, err := os.ReadFile(m.Path("model.bin")); !errors.Is(err, syscall.EIO) {
		t.Errorf("a read gives %v", err)
	}
	cat := testkit.NDFS(t, "cat", source+"/model.bin")
	cat.Env = append(cat.Environ(), env...)
	testkit.Contains(t, testkit.Fails(t, cat, 1).Stderr, "archived, so restore it first")
	restored.Store(true)
	testkit.Eventually(t, "a read of the restored object", func() bool {
		data, _ := os.ReadFile(m.Path("model.bin"))
		return string(data) == "{}"
	})
}
