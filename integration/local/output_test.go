package local

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
)

// writeSafetensors writes a file of empty tensors, given as a type for each name.
func writeSafetensors(t *testing.T, path string, types, metadata map[string]string) {
	entries := map[string]any{"__metadata__": metadata}
	for name, dtype := range types {
		entries[name] = map[string]any{"dtype": dtype, "shape": []int{0}, "data_offsets": []int{0, 0}}
	}
	header, err := json.Marshal(entries)
	testkit.Must(t, err)
	testkit.WriteFile(t, path, append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...))
}

// inTerminal runs the binary with a terminal of some width as its standard output.
func inTerminal(t *testing.T, columns uint16, args ...string) string {
	screen := open(t, "/dev/ptmx")
	testkit.Must(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	testkit.Must(t, unix.IoctlSetWinsize(int(screen.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns}))
	number, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	testkit.Must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_WRONLY|unix.O_NOCTTY, 0)
	testkit.Must(t, err)
	cmd := testkit.NDFS(t, args...)
	cmd.Stdout = terminal
	testkit.Must(t, cmd.Start())
	testkit.Must(t, terminal.Close())
	shown, _ := io.ReadAll(screen) // which ends with EIO
	testkit.Must(t, cmd.Wait())
	return strings.ReplaceAll(string(shown), "\r", "")
}

func TestListingFitsAndSumsUp(t *testing.T) {
	long := strings.Repeat("layer.", 70)
	types, metadata := map[string]string{"w": "F32", long: "F32"}, map[string]string{"author": "me", "card": strings.Repeat("text\n", 999)}
	for i := range 300 {
		types[fmt.Sprint("new", i)], metadata[fmt.Sprint("key", i)] = "F128", "value"
	}
	file := filepath.Join(t.TempDir(), "m.safetensors")
	writeSafetensors(t, file, types, metadata)
	t.Setenv("COLUMNS", "")

	for width, listing := range map[int]string{120: testkit.Run(t, "ls", file), 50: inTerminal(t, 50, "ls", file)} {
		testkit.Contains(t, listing, "\nw     float32  [0]    0 B\n", "and 297 more", "skipped: 300 in all", "metadata: author=me", "more keys", "2 tensors")
		testkit.Contains(t, strings.ReplaceAll(listing, "\n  ", ""), long)
		for line := range strings.Lines(listing) {
			isLongRow := width == 120 && strings.HasPrefix(line, long)
			if utf8.RuneCountInString(line)-1 > width && !isLongRow {
				t.Errorf("a line is wider than %d: %s", width, line)
			}
		}
		if lines := strings.Count(listing, "\n"); lines > 24 {
			t.Errorf("%d lines:\n%s", lines, listing)
		}
	}
}

func TestNoTextOfTheUsersCommandsTheTerminal(t *testing.T) {
	const name = "a\x1b[2J\n\x7f\u009b\u202ez"
	source := filepath.Join(t.TempDir(), name)
	writeSafetensors(t, filepath.Join(source, name+".safetensors"), map[string]string{name: "F32", name + "2": name}, map[string]string{name: name})
	testkit.WriteFile(t, filepath.Join(source, name+".pt"), nil)
	m := testkit.Mount(t, source)
	_ = statError(m.Path(name+".pt", "\x7f"))
	_ = statError(m.Path(name+".safetensors", "\x7f@"))

	outputs := map[string]string{"the log": m.Log()}
	run := func(args ...string) string {
		result := testkit.Finish(t, testkit.NDFS(t, args...))
		outputs[fmt.Sprintf("%q", args)] = result.Stdout + result.Stderr
		return result.Stdout
	}
	for _, dir := range []string{source, m.Dir} {
		sound := filepath.Join(dir, name+".safetensors")
		for _, path := range []string{dir, sound, filepath.Join(dir, name+".pt"), filepath.Join(sound, name)} {
			run("ls", path)
			run("ls", "--json", path)
			run("verify", path)
			run("show", path)
			run("show", "--json", path)
		}
		run("save", filepath.Join(t.TempDir(), "out.npz"), sound)
		run("prefetch", filepath.Join(dir, name))
		var listed index
		if err := json.Unmarshal([]byte(run("ls", "--json", sound)), &listed); err != nil || listed.Tensors[0].Name != name {
			t.Errorf("the JSON holds %+v, %v", listed, err)
		}
	}
	run("status", m.Dir)
	run("status", "--json", m.Dir)
	run(name)
	run("ls", "--"+name)
	for what, output := range outputs {
		if output == "" || strings.ContainsAny(output, "\x1b\x7f\u009b\u202e") || strings.Contains(output, "[2J\n") {
			t.Errorf("%s gives %q", what, output)
		}
	}
}

func TestAFolderStandsForItsCheckpoint(t *testing.T) {
	source := checkpoints(t)
	testkit.WriteParams(t, filepath.Join(source, "two/a.params"), bias)
	testkit.WriteParams(t, filepath.Join(source, "two/b.params"), bias)
	for _, dir := range []string{source, testkit.Mount(t, source).Dir} {
		saved := filepath.Join(t.TempDir(), "out.params")
		testkit.Run(t, "save", saved, dir)
		wantBytes(t, saved, testkit.ReadFile(t, filepath.Join(source, "model.params")))
		testkit.Contains(t, testkit.Run(t, "show", dir), "arg:w")
		testkit.Contains(t, testkit.Run(t, "ls", dir), "notes.txt")
		testkit.Fails(t, testkit.NDFS(t, "save", "--force", saved, dir+"/two"), 1, "a.params", "b.params")
	}
}

func TestSkippedTensorsAreNeverLostInSilence(t *testing.T) {
	source := t.TempDir()
	types := map[string]string{"w": "F32"}
	for i := range 70 {
		types[fmt.Sprint("new", i)] = "F128"
	}
	writeSafetensors(t, filepath.Join(source, "some.safetensors"), types, nil)
	writeSafetensors(t, filepath.Join(source, "none.safetensors"), map[string]string{"new": "F128"}, nil)
	m := testkit.Mount(t, source)
	const converted = "some.safetensors/.ndfs/as.safetensors"
	wantLines := func(what, output string) {
		if lines := strings.Count(output, "leaving out"); lines != 70 {
			t.Errorf("%s names %d entries of 70:\n%s", what, lines, output)
		}
	}
	for _, dir := range []string{source, m.Dir} {
		out := t.TempDir()
		for _, input := range []string{"some.safetensors", converted} {
			wantLines("save", testkit.Fails(t, testkit.NDFS(t, "save", out+"/a.npz", dir+"/"+input, "--force"), 0).Stderr)
			testkit.Fails(t, testkit.NDFS(t, "save", out+"/b.npz", dir+"/"+input, "--strict"), 1, `cannot read "new`, "69 more", "F128")
		}
		wantLines("cat", testkit.Fails(t, testkit.NDFS(t, "cat", dir+"/"+converted), 0).Stderr)
		testkit.Run(t, "save", out+"/c.npz", dir+"/some.safetensors/w.npy", "--strict")
		testkit.Fails(t, testkit.NDFS(t, "save", out+"/d.npz", dir+"/none.safetensors"), 1, "no tensor is left", `"new"`)
		testkit.Fails(t, testkit.NDFS(t, "cat", dir+"/none.safetensors/.ndfs/as.params"), 1, "no tensor is left")
		testkit.Fails(t, testkit.NDFS(t, "cat", dir+"/none.safetensors/new.npy"), 1, "is skipped", "F128")
		if names := testkit.Names(t, out); len(names) != 2 {
			t.Errorf("the saves that failed have left files: %q", names)
		}
	}
	testkit.ReadFile(t, m.Path(converted))
	wantLines("the log", m.Log())
	wantErrno(t, "as.safetensors", statError(m.Path("none.safetensors/.ndfs/as.safetensors")), unix.ENOENT)
}
