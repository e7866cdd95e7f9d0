package remote_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ndfs"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/minio"
	"ndfs/internal/testkit/proxy"
	"ndfs/remote"
)

func newClient(t *testing.T) *ndfs.Client {
	client, err := ndfs.New(ndfs.Options{})
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, client.Close()) })
	return client
}

func TestCommandsInAMountNameAnOutage(t *testing.T) {
	t.Parallel()
	s := onS3(t).withModel()
	m := s.mount("--timeout", "1s")
	container := m.Path(modelName)
	testkit.Run(t, "ls", container)
	each(s.all, (*proxy.Proxy).Down)
	for _, args := range [][]string{{"cat"}, {"show"}, {"verify"}, {"prefetch"}, {"save", filepath.Join(t.TempDir(), "out.npz")}} {
		testkit.Fails(t, testkit.NDFS(t, append(args, container)...), 1, remote.ErrUnavailable.Error())
	}
	if err := newClient(t).Prefetch(t.Context(), []string{container}, nil); !errors.Is(err, remote.ErrUnavailable) {
		t.Errorf("a Go program gets %v", err)
	}
}

func TestARefusalInsideAContainerKeepsItsKind(t *testing.T) {
	t.Parallel()
	bucket := minio.Start(t, "").NewBucket(t)
	s := inBucket(t, bucket).withModel()
	m := testkit.MountEnv(t, s.env, s.url+"/"+modelName, "--metadata-ttl", "0")
	bucket.ChangeKeys(t)
	if _, err := os.Stat(m.Path("embed.npy")); !errors.Is(err, syscall.EACCES) {
		t.Errorf("a lookup gives %v", err)
	}
	if _, err := newClient(t).Open(t.Context(), m.Dir); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("the socket gives %v", err)
	}
}

// On a disk that is smaller than its limit, a cache evicts the first blocks of a
// prefetch to make room for the last.
func TestPrefetchFailsUnlessEverythingStaysCached(t *testing.T) {
	t.Parallel()
	testkit.NeedRoot(t)
	disk := t.TempDir()
	testkit.Must(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=20m"))
	t.Cleanup(func() { testkit.Must(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	s, flags := onS3(t).withModel(), []string{"--cache-dir", disk + "/cache", "--cache-size", "1G"}
	for _, name := range []string{"parts/a", "parts/b", "parts/c"} {
		s.put(name, model().data[:9*mib])
	}
	m := s.mount(flags...)
	for _, path := range []string{m.Path(modelName), m.Path("parts"), s.url + "/" + modelName} {
		result := s.ndfs(append([]string{"prefetch", path}, flags...)...)
		if testkit.Contains(t, result.Stderr, "had no room"); result.Status != 1 {
			t.Errorf("prefetch %s gives %+v", path, result)
		}
	}
	testkit.Contains(t, testkit.Run(t, "prefetch", m.Path("parts/a"), m.Path(modelName, "l0.up.weight.npy")), "2 files")
}

func TestAGoProgramSeesItsOwnSaveAtOnce(t *testing.T) {
	s := onS3(t).withModel()
	for _, variable := range s.env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	client, err := ndfs.New(ndfs.Options{CacheDir: t.TempDir(), MetadataTTL: time.Hour})
	testkit.Must(t, err)
	defer client.Close()
	for count := 3; count > 1; count-- {
		checkpoint, err := client.Open(t.Context(), s.url+"/"+modelName)
		testkit.Must(t, err)
		defer checkpoint.Close()
		tensors := checkpoint.Tensors()
		if count < 3 && len(tensors) != count+1 {
			t.Fatalf("after a save of %d tensors, there are %d", count+1, len(tensors))
		}
		got, want := make([]byte, tensors[1].Info().Bytes), model().tensors[1].data
		if testkit.Must(t, tensors[1].ReadAt(t.Context(), got, 0)); !bytes.Equal(got, want) {
			t.Error("a tensor has the wrong bytes")
		}
		testkit.Must(t, client.Save(t.Context(), s.url+"/"+modelName, tensors[:count], ndfs.SaveOptions{Replace: true}))
	}
}
