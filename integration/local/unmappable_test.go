package local

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"ndfs/internal/testkit"
)

// directNode opens files for direct I/O, so the kernel refuses to map them.
type directNode struct{ *fs.LoopbackNode }

func (directNode) WrapChild(_ context.Context, child fs.InodeEmbedder) fs.InodeEmbedder {
	return &directNode{child.(*fs.LoopbackNode)}
}

func (n directNode) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	file, _, errno := n.LoopbackNode.Open(ctx, flags)
	return file, fuse.FOPEN_DIRECT_IO, errno
}

// mountUnmappable shows a directory as `rclone mount --direct-io` would.
func mountUnmappable(t *testing.T, dir string) string {
	root, err := fs.NewLoopbackRoot(dir)
	testkit.Must(t, err)
	point := t.TempDir()
	options := fuse.MountOptions{DirectMount: true, DisabledCapabilities: fuse.CAP_PASSTHROUGH}
	server, err := fs.Mount(point, &directNode{root.(*fs.LoopbackNode)}, &fs.Options{MountOptions: options})
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, server.Unmount()) })
	return point
}

func TestASourceThatCannotBeMapped(t *testing.T) {
	dir := checkpoints(t)
	source := mountUnmappable(t, dir)
	_, err := syscall.Mmap(int(open(t, filepath.Join(source, "notes.txt")).Fd()), 0, 1, syscall.PROT_READ, syscall.MAP_SHARED)
	wantErrno(t, "mapping the source", err, syscall.ENODEV)

	m, want := testkit.Mount(t, source), commandOutputs(t, dir)
	if commandOutputs(t, source) != want || commandOutputs(t, m.Dir) != want {
		t.Error("the commands print something else")
	}
	wantBytes(t, m.Path("model.params/arg:w.raw"), weight.Bytes())
	wantBytes(t, m.Path("notes.txt"), []byte("plain\n"))

	unread := open(t, m.Path("model.params/arg:b.raw"))
	testkit.Must(t, os.Truncate(filepath.Join(dir, "model.params"), 100))
	_, err = io.ReadAll(unread)
	wantErrno(t, "a read after a rewrite", err, syscall.ESTALE)

	report := testkit.Fails(t, testkit.NDFS(t, "doctor", "--cache-dir", source+"/cache"), 1).Stdout
	testkit.Contains(t, report, "the cache is on FUSE", "nothing can be cached", "no such device")
}
