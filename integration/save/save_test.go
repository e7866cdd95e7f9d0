// Package save checks `ndfs save` and the .ndfs/as.* files against the libraries
// that read them, and against whatever may go wrong on the way.
package save

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// folder is where commands run, so that they can name files briefly.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

// save takes its arguments separated by spaces.
func (f folder) save(t testing.TB, args string) *exec.Cmd {
	cmd := testkit.NDFS(t, append([]string{"save"}, strings.Fields(args)...)...)
	cmd.Dir = string(f)
	return cmd
}

func checkSame(t *testing.T, got, want string) {
	t.Helper()
	if !bytes.Equal(testkit.ReadFile(t, got), testkit.ReadFile(t, want)) {
		t.Errorf("%s differs from %s", got, want)
	}
}

const allNpy = "arg:float32.npy arg:float64.npy arg:float16.npy arg:uint8.npy arg:int32.npy arg:int8.npy arg:int64.npy"

func TestAgainstMXNet(t *testing.T) {
	f := folder(t.TempDir())
	testkit.MXNet(t, "testdata/mxnet_judge.py", "write", string(f))
	m := testkit.Mount(t, string(f))
	const w = "dict.params/arg:float32"
	for _, tc := range []struct{ args, want string }{
		{"dict.params", "dict.params"},
		{"dict.npz", "dict.params"},
		{allNpy, "dict.params"},
		{m.Path("dict.npz"), "dict.params"},
		{m.Path("dict.npz/.ndfs/as.params"), "dict.params"},
		{"--list " + allNpy, "list.params"},
		{"--list dict.npz", "list.params"},
		{"list.params", "list.params"},
		{"list.params list.params", "twice.params"},
		{"--list dict.params dict.npz", "twice.params"},
		{"nothing.params", "nothing.params"},
		{"scalar.npz", "scalar.params"},
		{"sparse.params", "densified.params"},
		{"--concat all " + w + ".npy " + m.Path(w+"@1:3.raw") + " " + w + "@::-1.txt", "joined.params"},
		{w + "@0:2@float16.npy arg:uint8.npy --rename arg:float32=w --rename arg:uint8=b=c", "renamed.params"},
		{"renamed.params --rename b=c=b=c", "renamed.params"},
	} {
		testkit.Output(t, f.save(t, "--force out.PARAMS "+tc.args))
		if !bytes.Equal(testkit.ReadFile(t, f.path("out.PARAMS")), testkit.ReadFile(t, f.path(tc.want))) {
			t.Errorf("saving %s differs from MXNet's %s", tc.args, tc.want)
		}
	}
	checkSame(t, m.Path("dict.npz/.ndfs/as.params"), f.path("dict.params"))
	checkSame(t, m.Path("list.params/.ndfs/as.params"), f.path("list.params"))

	testkit.Output(t, f.save(t, "one.npy dict.params/arg:int32.npy"))
	checkSame(t, f.path("one.npy"), f.path("arg:int32.npy"))

	testkit.Output(t, f.save(t, "dict.safetensors dict.params"))
	testkit.Output(t, f.save(t, "back.params dict.safetensors"))
	testkit.MXNet(t, "testdata/mxnet_judge.py", "compare", f.path("dict.npz"), f.path("back.params"),
		m.Path("dict.safetensors/.ndfs/as.params"), m.Path("dict.npz/.ndfs/as@float16.params"))
}

func TestAgainstSafetensorsAndNumPy(t *testing.T) {
	f := folder(t.TempDir())
	testkit.Python(t, "testdata/torch_judge.py", "write", string(f))
	m := testkit.Mount(t, string(f))
	testkit.Output(t, f.save(t, "saved.safetensors model.pt"))
	testkit.Output(t, f.save(t, "saved.npz model.pt"))
	checkSame(t, m.Path("model.pt/.ndfs/as.safetensors"), f.path("saved.safetensors"))

	piped := f.save(t, "piped.safetensors -")
	piped.Stdin = bytes.NewReader(testkit.ReadFile(t, f.path("saved.safetensors")))
	testkit.Output(t, piped)
	checkSame(t, f.path("piped.safetensors"), f.path("saved.safetensors"))

	testkit.Python(t, "testdata/torch_judge.py", "compare", f.path("model.pt"), f.path("saved.safetensors"), f.path("saved.npz"),
		m.Path("model.pt/.ndfs/as.safetensors"), m.Path("model.pt/.ndfs/as@bfloat16.safetensors"))

	// The types that NumPy lacks come back from an npz.
	testkit.Output(t, f.save(t, "again.npz saved.npz"))
	checkSame(t, f.path("again.npz"), f.path("saved.npz"))

	for name, reason := range map[string]string{
		"as.params":           `tensor "float8_e4m3fn": an MXNet file cannot hold float8_e4m3fn`,
		"as.npz":              ".safetensors or .params",
		"as@int8.safetensors": "int8",
	} {
		if _, err := os.Stat(m.Path("model.pt/.ndfs", name)); !os.IsNotExist(err) {
			t.Errorf("%s: %v; want ENOENT", name, err)
		}
		testkit.Fails(t, testkit.NDFS(t, "cat", f.path("model.pt/.ndfs/"+name)), 1, reason)
	}
}

func TestMshadow(t *testing.T) {
	f, array := folder(t.TempDir()), testkit.Array{Name: "mean", Shape: []int64{3, 4, 5}}
	testkit.WriteParams(t, f.path("mean.params"), array)
	testkit.Output(t, f.save(t, "mean.mshadow mean.params"))
	if got := string(testkit.ReadFile(t, f.path("mean.mshadow"))); got != "\x05\x00\x00\x00\x04\x00\x00\x00\x03\x00\x00\x00"+string(array.Bytes()) {
		t.Errorf("got %q", got)
	}
	testkit.Output(t, f.save(t, "back.params mean.mshadow --rename data=mean"))
	checkSame(t, f.path("back.params"), f.path("mean.params"))
}

var withOddTensor = safetensors(`{"odd":{"dtype":"X8","shape":[1],"data_offsets":[0,1]},"w":{"dtype":"U8","shape":[1],"data_offsets":[1,2]}}`, "xy")

func TestWhatIsLeftOutIsNamed(t *testing.T) {
	f := folder(t.TempDir())
	testkit.WriteFile(t, f.path("in.safetensors"), withOddTensor)
	testkit.Fails(t, f.save(t, "out.npz in.safetensors"), 0, `leaving out "odd"`, "X8")
}

func TestRepeatedStringsDoNotStopAMerge(t *testing.T) {
	f := folder(t.TempDir())
	array := func(descr, data string) string {
		return string(formattest.Npy("{'descr': '"+descr+"', 'fortran_order': False, 'shape': (1,), }\n", data))
	}
	testkit.WriteFile(t, f.path("a.npz"), formattest.Zip(zip.Store, "v.npy", array("|u1", "v"), "labels.npy", array("|S3", "cat"), "w.npy", array("|S1", "s")))
	testkit.WriteFile(t, f.path("b.npz"), formattest.Zip(zip.Store, "w.npy", array("|u1", "w"), "labels.npy", array("|S3", "dog")))
	testkit.Fails(t, f.save(t, "out.npz a.npz b.npz"), 0, `strings named "labels"`, `strings named "w"`)
	for name, want := range map[string]string{"v": "v", "w": "w", "labels": "cat"} {
		if got := testkit.Run(t, "cat", f.path("out.npz/"+name+".raw")); got != want {
			t.Errorf("%s holds %q; want %q", name, got, want)
		}
	}
	for _, ending := range []string{"safetensors", "params", "npy"} {
		testkit.Fails(t, f.save(t, "out."+ending+" b.npz"), 0, `leaving out "labels"`)
	}
}

func TestProgressShowsOnlyOnATerminal(t *testing.T) {
	f := folder(t.TempDir())
	testkit.WriteParams(t, f.path("in.params"), testkit.Arrays(3, 1<<18)...)
	if result := testkit.Finish(t, f.save(t, "quiet.npz in.params")); result != (testkit.Result{}) {
		t.Errorf("got %+v; want silence", result)
	}
	screen, terminal := openTerminal(t)
	asking := f.save(t, "shown.npz -")
	asking.Stdin = terminal
	testkit.Fails(t, asking, 2, "standard input is a terminal")

	cmd := f.save(t, "shown.npz in.params")
	cmd.Stderr = terminal
	testkit.Must(t, cmd.Run())
	testkit.Must(t, terminal.Close())
	shown, _ := io.ReadAll(screen) // which ends with EIO
	testkit.Contains(t, string(shown), "saving", "%", "3.0 MiB")
}

func openTerminal(t *testing.T) (screen, terminal *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = screen.Close() })
	testkit.Must(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	testkit.Must(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	testkit.Must(t, err)
	return screen, terminal
}
