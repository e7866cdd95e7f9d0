package local

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
)

func TestTheTree(t *testing.T) {
	source := checkpoints(t)
	container := testkit.ReadFile(t, filepath.Join(source, "model.params"))
	m := testkit.Mount(t, "file://"+source)

	wantNames(t, m.Dir, "model.params", "notes.txt")
	wantNames(t, m.Path(".ndfs"), "files", "status.json")
	wantNames(t, m.Path("model.params"), "arg:w.npy", "arg:b.npy")
	wantNames(t, m.Path("model.params/.ndfs"), "as.params", "as.safetensors", "index.json", "source")
	wantBytes(t, m.Path("notes.txt"), []byte("plain\n"))
	wantBytes(t, m.Path("model.params/arg:w.raw"), weight.Bytes())
	wantBytes(t, m.Path("model.params/.ndfs/source"), container)
	wantBytes(t, m.Path(".ndfs/files/model.params"), container)
	wantBytes(t, m.Path("model.params/.ndfs/index.json"), []byte(`{"version":1,"format":"mxnet","named":true,"metadata":{},"skipped":[],"warnings":[],"tensors":[`+
		`{"name":"arg:w","file":"arg:w.npy","dtype":"float32","shape":[300,1000],"bytes":1200000},`+
		`{"name":"arg:b","file":"arg:b.npy","dtype":"float32","shape":[3],"bytes":12}]}`+"\n"))
	for _, absent := range []string{
		"nothing", "model.params/arg:w", "model.params/arg:x.npy", "model.params/arg:w.bin", "model.params/.ndfs/error",
		"model.params/.ndfs/status.json", ".ndfs/index.json", ".ndfs/files/.ndfs",
	} {
		wantErrno(t, absent, statError(m.Path(absent)), syscall.ENOENT)
	}
	wantErrno(t, "write", os.WriteFile(m.Path("notes.txt"), nil, 0o644), syscall.EROFS)
	wantErrno(t, "mkdir", os.Mkdir(m.Path("new"), 0o755), syscall.EROFS)
	wantErrno(t, "execute", unix.Access(m.Path("notes.txt"), unix.X_OK), syscall.EACCES)
}

func TestASingleFileMountsWhateverItsName(t *testing.T) {
	source := checkpoints(t)
	testkit.WriteParams(t, filepath.Join(source, "params.best"), bias)
	m := testkit.Mount(t, filepath.Join(source, "params.best"))
	wantNames(t, m.Dir, "arg:b.npy")
	wantNames(t, m.Path(".ndfs"), "as.params", "as.safetensors", "files", "index.json", "source", "status.json")
	wantNames(t, m.Path(".ndfs/files"), "params.best")
	wantErrno(t, "a neighbour", statError(m.Path(".ndfs/files/notes.txt")), syscall.ENOENT)
	testkit.Contains(t, testkit.Run(t, "verify", m.Dir), "ok, 1 tensor")
}

func TestNamesDecideWhatIsAContainer(t *testing.T) {
	source := t.TempDir()
	for _, name := range []string{"A.PARAMS", "b.nd", "c.pt", "mean.bin", "last.ckpt", "d.weights", "e.best", "f.npy", "sub/g.ndarray"} {
		testkit.WriteParams(t, filepath.Join(source, name), bias)
	}
	testkit.WriteFile(t, filepath.Join(source, "tokens.bin"), []byte("no container"))
	testkit.WriteFile(t, filepath.Join(source, "empty.ckpt"), nil)
	m := testkit.Mount(t, source, "--containers", "*.WEIGHTS")
	entries, err := os.ReadDir(m.Dir)
	testkit.Must(t, err)
	var dirs []string
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, entry.Name())
		}
	}
	if want := []string{"A.PARAMS", "b.nd", "c.pt", "d.weights", "last.ckpt", "mean.bin", "sub"}; !slices.Equal(dirs, want) || len(entries) != 11 {
		t.Errorf("directories %q among %d entries, want %q among 11", dirs, len(entries), want)
	}
	wantBytes(t, m.Path("c.pt/arg:b.raw"), bias.Bytes())
	wantBytes(t, m.Path("sub/g.ndarray/arg:b.raw"), bias.Bytes())
	wantBytes(t, m.Path("tokens.bin"), []byte("no container"))
}

func TestLinksAndOddEntries(t *testing.T) {
	source := checkpoints(t)
	for name, target := range map[string]string{"latest.params": "model.params", "here": ".", "dangling": "gone", "loop": "loop"} {
		testkit.Must(t, os.Symlink(target, filepath.Join(source, name)))
	}
	testkit.Must(t, syscall.Mkfifo(filepath.Join(source, "pipe.params"), 0o644))
	testkit.WriteFile(t, filepath.Join(source, ".ndfs/mine"), []byte("kept"))
	m := testkit.Mount(t, source)
	wantNames(t, m.Dir, "dangling", "here", "latest.params", "loop", "model.params", "notes.txt")
	wantBytes(t, m.Path("latest.params/arg:b.raw"), bias.Bytes())
	wantBytes(t, m.Path("here/notes.txt"), []byte("plain\n"))
	wantBytes(t, m.Path(".ndfs/files/.ndfs/mine"), []byte("kept"))
	if target, err := os.Readlink(m.Path("dangling")); target != "gone" {
		t.Errorf("dangling points to %q: %v", target, err)
	}
}

func TestAttributes(t *testing.T) {
	source := checkpoints(t)
	modified := time.Unix(1_600_000_000, 123_456_789)
	testkit.Must(t, os.Chtimes(filepath.Join(source, "model.params"), modified, modified))
	m := testkit.Mount(t, source, "--uid", "1234", "-o", "gid=567")
	for name, mode := range map[string]os.FileMode{"model.params": os.ModeDir | 0o555, "model.params/arg:w.npy": 0o444, "model.params/.ndfs/source": 0o444} {
		info, err := os.Stat(m.Path(name))
		testkit.Must(t, err)
		if owner := info.Sys().(*syscall.Stat_t); info.Mode() != mode || !info.ModTime().Equal(modified) || owner.Uid != 1234 || owner.Gid != 567 {
			t.Errorf("%s: mode %v, time %v, owner %d:%d", name, info.Mode(), info.ModTime(), owner.Uid, owner.Gid)
		}
	}
	dump := testkit.Output(t, testkit.Command(t, "getfattr", "-d", m.Path("model.params/arg:w@0:7@float16.raw")))
	testkit.Contains(t, dump, `user.ndfs.dtype="float16"`, `user.ndfs.shape="[7,1000]"`)
	_, err := unix.Getxattr(m.Path("notes.txt"), "user.ndfs.dtype", nil)
	wantErrno(t, "an ordinary file's type", err, syscall.ENODATA)

	var disk unix.Statfs_t
	testkit.Must(t, unix.Statfs(m.Dir, &disk))
	if disk.Namelen != 255 || disk.Bavail != 0 || disk.Flags&unix.ST_RDONLY == 0 {
		t.Errorf("statfs gives %+v", disk)
	}
}

func TestInodeNumbersLastAcrossMounts(t *testing.T) {
	source := checkpoints(t)
	numbers := func() (found []uint64) {
		m := testkit.Mount(t, source)
		defer m.Unmount()
		for _, name := range []string{"notes.txt", "model.params", "model.params/arg:w.npy", "model.params/arg:w.raw", "model.params/.ndfs/source"} {
			found = append(found, inodeOf(t, m.Path(name)))
		}
		return found
	}
	first, second := numbers(), numbers()
	if !slices.Equal(first, second) || len(slices.Compact(slices.Sorted(slices.Values(first)))) != len(first) {
		t.Errorf("inode numbers %v, then %v", first, second)
	}
}

func TestSeekdirAndRewinddir(t *testing.T) {
	source := filepath.Join(t.TempDir(), "many.params")
	testkit.WriteParams(t, source, testkit.Arrays(2000, 1)...)
	dir := open(t, testkit.Mount(t, source).Dir)
	batch := func() (names []string, next int64) {
		buffer := make([]byte, 4096)
		n, err := unix.Getdents(int(dir.Fd()), buffer)
		testkit.Must(t, err)
		_, _, names = unix.ParseDirent(buffer[:n], -1, nil)
		next, err = unix.Seek(int(dir.Fd()), 0, io.SeekCurrent)
		testkit.Must(t, err)
		return names, next
	}
	seek := func(offset int64) {
		_, err := unix.Seek(int(dir.Fd()), offset, io.SeekStart)
		testkit.Must(t, err)
	}
	first, mark := batch()
	second, _ := batch()
	testkit.WriteParams(t, source, bias)
	seek(mark)
	if again, _ := batch(); again[0] != second[0] || second[0] != fmt.Sprintf("t%d.npy", len(first)) {
		t.Errorf("after %d names came %s, and after seekdir %s", len(first), second[0], again[0])
	}
	seek(0)
	if fresh, _ := batch(); !slices.Equal(fresh, []string{"arg:b.npy"}) {
		t.Errorf("after rewinddir: %q", fresh)
	}
}

func TestReadsAtTheEdges(t *testing.T) {
	source := checkpoints(t)
	// One read of this as a whole takes more pieces than a single writev does.
	testkit.WriteParams(t, filepath.Join(source, "tiny.params"), testkit.Arrays(5000, 2)...)
	m := testkit.Mount(t, source)
	wantBytes(t, m.Path("tiny.params/.ndfs/as.params"), testkit.ReadFile(t, filepath.Join(source, "tiny.params")))
	for _, flags := range []int{0, syscall.O_DIRECT} {
		file, err := os.OpenFile(m.Path("model.params/arg:w.raw"), flags, 0)
		testkit.Must(t, err)
		for _, off := range []int64{1, 4095, 1<<20 - 3, weight.Size() - 5, weight.Size(), weight.Size() + 4096} {
			got := make([]byte, 8192)
			n, _ := file.ReadAt(got, off)
			want := weight.Bytes()[min(off, weight.Size()):min(off+8192, weight.Size())]
			if !slices.Equal(got[:n], want) {
				t.Errorf("flags %#x, offset %d: %d bytes, want the right %d", flags, off, n, len(want))
			}
		}
		testkit.Must(t, file.Close())
	}
	// The status has no fixed size, so only the daemon can say where it ends.
	status, err := io.ReadAll(io.LimitReader(open(t, m.Path(".ndfs/status.json")), 1<<20))
	if !strings.HasSuffix(string(status), "}\n") {
		t.Errorf("status.json has %d bytes: %v", len(status), err)
	}
}

func TestDirectIO(t *testing.T) {
	m := testkit.Mount(t, checkpoints(t), "-o", "direct_io")
	for range 3 {
		wantBytes(t, m.Path("model.params/arg:w.raw"), weight.Bytes())
	}
	if n := servedBytes(m); n < 3*weight.Size() {
		t.Errorf("the daemon served %d bytes, so the page cache served some", n)
	}
	const mapped = "import numpy, sys; print(numpy.load(sys.argv[1], mmap_mode='r').tobytes() == open(sys.argv[2], 'rb').read())"
	testkit.Contains(t, testkit.Python(t, "-c", mapped, m.Path("model.params/arg:w.npy"), m.Path("model.params/arg:w.raw")), "True")
}

func servedBytes(m *testkit.Mounted) int64 {
	var status struct {
		Served struct {
			Bytes int64 `json:"served_bytes"`
		}
	}
	m.Status(&status)
	return status.Served.Bytes
}

func TestOrdinaryFilesBypassTheDaemon(t *testing.T) {
	testkit.NeedRoot(t)
	m := testkit.Mount(t, checkpoints(t))
	both := []*os.File{open(t, m.Path("model.params/.ndfs/source")), open(t, m.Path("model.params/.ndfs/source"))}
	for _, file := range both {
		if n, err := io.Copy(io.Discard, file); n < weight.Size() {
			t.Fatalf("read %d bytes: %v", n, err)
		}
	}
	if n := servedBytes(m); n > 1<<16 {
		t.Errorf("the daemon served %d bytes, so passthrough (Linux 6.9) was not used", n)
	}
	if testkit.ReadFile(t, m.Path("model.params/arg:w.raw")); servedBytes(m) < weight.Size() {
		t.Error("a tensor's bytes were not counted")
	}
}

func TestTenThousandContainersTakeFewDescriptors(t *testing.T) {
	const containers = 10_000
	source := t.TempDir()
	testkit.WriteParams(t, filepath.Join(source, "0.params"), bias)
	for i := 1; i < containers; i++ {
		testkit.Must(t, os.Link(filepath.Join(source, "0.params"), filepath.Join(source, fmt.Sprintf("%d.params", i))))
	}
	m := testkit.Mount(t, source)
	testkit.Must(t, unix.Prlimit(m.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 256, Max: 256}, nil))
	names := testkit.Names(t, m.Dir)
	for _, name := range names {
		wantBytes(t, m.Path(name, "arg:b.raw"), bias.Bytes())
	}
	mapped := strings.Count(string(testkit.ReadFile(t, fmt.Sprintf("/proc/%d/maps", m.Pid))), source)
	if len(names) != containers || mapped > 200 {
		t.Errorf("%d containers took %d mappings", len(names), mapped)
	}
}
