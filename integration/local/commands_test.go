package local

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

func TestCommandsSeeWhatAMountDoes(t *testing.T) {
	source := checkpoints(t)
	m := testkit.Mount(t, source)
	for _, name := range []string{
		"notes.txt", "model.params/arg:w.npy", "model.params/arg:w@0,:3.txt", "model.params/.ndfs/index.json",
		"model.params/.ndfs/source", ".ndfs/files/model.params",
	} {
		for _, path := range []string{filepath.Join(source, name), "file://" + filepath.Join(source, name), m.Path(name)} {
			if got := testkit.Run(t, "cat", path); got != string(testkit.ReadFile(t, m.Path(name))) {
				t.Errorf("cat %s differs from the mount", path)
			}
		}
	}
	const table = `NAME   DTYPE    SHAPE        SIZE
arg:w  float32  [300, 1000]  1.1 MiB
arg:b  float32  [3]          12 B
2 tensors, 1.1 MiB (mxnet)
`
	for _, dir := range []string{source, m.Dir} {
		container := filepath.Join(dir, "model.params")
		if got := testkit.Run(t, "ls", container); got != table {
			t.Errorf("ls %s:\n%s", container, got)
		}
		wantBytes(t, m.Path("model.params/.ndfs/index.json"), []byte(testkit.Run(t, "ls", "--json", container)))
		wantBytes(t, filepath.Join(source, "model.params"), []byte(testkit.Run(t, "cat", container)))
		testkit.Contains(t, testkit.Run(t, "ls", container+"/arg:w@:5.npy"), "[5, 1000]")
		testkit.Contains(t, testkit.Run(t, "ls", dir), "model.params  container", "notes.txt     file")
		testkit.Contains(t, testkit.Run(t, "verify", dir), container+": ok, 2 tensors, 1.1 MiB")
		testkit.Contains(t, testkit.Run(t, "prefetch", dir), "2 files, 1.1 MiB")
		testkit.Fails(t, testkit.NDFS(t, "cat", container+"/arg:w@300.npy"), 1, "index 300 is out of range")
		testkit.Fails(t, testkit.NDFS(t, "cat", container+"/arg:x.npy"), 1, `no tensor has the stem "arg:x"`)
	}
	testkit.Contains(t, testkit.Run(t, "status", m.Path("model.params")), source, "no such view")
}

func TestAFileNamedOutrightIsAContainer(t *testing.T) {
	source := t.TempDir()
	testkit.WriteParams(t, filepath.Join(source, "real/params.best"), bias)
	testkit.Must(t, os.Symlink("real", filepath.Join(source, "link")))
	m := testkit.Mount(t, source)
	for _, path := range []string{source + "/real/params.best", source + "/link/params.best", m.Path("real/params.best"), m.Path("link/params.best")} {
		testkit.Contains(t, testkit.Run(t, "ls", path), "arg:b")
		if got := testkit.Run(t, "cat", path+"/arg:b.raw"); got != string(bias.Bytes()) {
			t.Errorf("cat %s/arg:b.raw gave %q", path, got)
		}
	}
}

func TestCommandsTakeAMountsOwnOptionsAndFiles(t *testing.T) {
	source := t.TempDir()
	testkit.WriteFile(t, filepath.Join(source, "cut.weights"), nil)
	testkit.WriteParams(t, filepath.Join(source, "parts/a.params"), bias)
	testkit.WriteParams(t, filepath.Join(source, "parts/private.params"), bias)
	testkit.WriteFile(t, filepath.Join(source, "all.index.json"), []byte(`{"weight_map": {"arg:b": "parts/a.params"}}`))
	testkit.Fails(t, testkit.NDFS(t, "verify", testkit.Mount(t, source, "--containers", "*.weights").Dir), 1, "cut.weights")

	testkit.WriteFile(t, filepath.Join(source, "parts/set.index.json"), []byte(`{"weight_map": {"arg:b": "a.params"}}`))
	testkit.Contains(t, testkit.Run(t, "verify", source+"/parts"), "a.params: ok, 1 tensor", "set: ok, 1 file checked above")

	set := testkit.Mount(t, filepath.Join(source, "all.index.json"))
	testkit.Contains(t, testkit.Run(t, "verify", set.Dir), "ok, 1 tensor")
	wantNames(t, set.Path(".ndfs/files"), "all.index.json", "parts")
	wantNames(t, set.Path(".ndfs/files/parts"), "a.params")
}

func TestCommandsGoOnAfterAFailure(t *testing.T) {
	source := checkpoints(t)
	testkit.WriteFile(t, filepath.Join(source, "bad.params"), []byte("version https://git-lfs.github.com/spec/v1\n"))
	result := testkit.Fails(t, testkit.NDFS(t, "cat", source+"/absent", source+"/notes.txt"), 1, "absent")
	if result.Stdout != "plain\n" {
		t.Errorf("cat printed %q", result.Stdout)
	}
	result = testkit.Fails(t, testkit.NDFS(t, "verify", source), 1, "bad.params")
	testkit.Contains(t, result.Stdout, "model.params: ok")
	testkit.Fails(t, testkit.NDFS(t, "verify", t.TempDir()), 1, "holds no container")
	testkit.Fails(t, testkit.NDFS(t, "cat", source), 1, "not a file")
	testkit.Fails(t, testkit.NDFS(t, "status", source), 1, "not in a mount")
	testkit.Fails(t, testkit.NDFS(t, "unmount", source), 1, "not a mount point")

	full := testkit.Command(t, "sh", "-c", `"$0" cat "$1" >/dev/full`, testkit.Binary(), source+"/notes.txt")
	testkit.Fails(t, full, 1, "no space left")
}

func TestStoredNamesCannotCommandTheTerminal(t *testing.T) {
	source := filepath.Join(t.TempDir(), "m.params")
	testkit.WriteParams(t, source, testkit.Array{Name: "\x1b[2J\tx", Shape: []int64{1}})
	testkit.Contains(t, testkit.Run(t, "ls", source), `"\x1b[2J\tx"`)
}

func TestWrongCalls(t *testing.T) {
	for call, phrase := range map[string]string{
		"frobnicate":                      `unknown command "frobnicate": use cat, `,
		"lss":                             "did you mean ls?",
		"convert a b":                     "did you mean save?",
		"help frobnicate":                 "unknown command",
		"s3://key:hunter2@bucket/x":       "use ndfs ls PATH",
		"ls":                              "ls takes one PATH, but was given nothing",
		"ls a s3://key:hunter2@bucket/x":  `but was given 2 arguments: "a" "s3://…"`,
		"mount a":                         `mount takes one SOURCE and one DIR, but was given only "a"`,
		"doctor a b":                      "at most one SOURCE",
		"ls --colour x":                   "unknown flag --colour: ls takes --cache-dir, ",
		"ls -json x":                      "unknown flag -json",
		"ls ---json x":                    "is not a flag",
		"ls --json=maybe x":               "true or false",
		"ls x --cache-size":               "write --cache-size SIZE",
		"ls --cache-size lots x":          `--cache-size was given "lots": expected a size above 0, such as 512M`,
		"ls --cache-size 1,5G x":          `--cache-size was given "1,5G": expected a point before a fraction`,
		"ls --cache-size 0,500G x":        "expected a point before a fraction",
		"ls --cache-size 1024,500M x":     "expected a point before a fraction",
		"save a b --max-shard-size 1,5G":  "expected a point before a fraction",
		"ls --timeout soon x":             `--timeout was given "soon": expected a time such as`,
		"ls --timeout 0 x":                "more than 0",
		"ls --containers [ x":             "not a pattern",
		"ls --format mshadow x":           "mshadow:RANK:DTYPE:GENERATION",
		"ls gs://bucket/x":                "not a known kind",
		"ls s3://key:hunter2@bucket/x":    "cannot hold",
		"stage x":                         "add --device cuda:N",
		"status":                          "was given neither",
		"mount a b -o allow-othr":         `unknown mount option "allow-othr": use allow-other, `,
		"mount a b -o cache-dir":          "needs a value: write cache-dir=DIR",
		"mount a b -o timeout=soon":       `mount option timeout was given "soon"`,
		"mount a b --log-level shouting":  "expected debug, info, warn or error",
		"mount a b --metrics-addr 9100":   "expected HOST:PORT",
		"mount a b --uid nobody-has-this": "name that this machine knows",
	} {
		if result := testkit.Fails(t, testkit.NDFS(t, strings.Fields(call)...), 2, phrase, "--help"); strings.Contains(result.Stderr, "hunter2") {
			t.Errorf("%s: a secret was repeated", call)
		}
	}
}

func TestHelp(t *testing.T) {
	testkit.Contains(t, testkit.Run(t, "--version"), "ndfs version ")
	for _, command := range strings.Fields("mount unmount ls cat verify prefetch status") {
		testkit.Contains(t, testkit.Run(t, command, "--help"), "Examples:\n  ndfs "+command)
	}
}
