// Package web_test drives the real binary against the tests' own Hub, and against nginx.
package web_test

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/hub"
)

func TestMain(m *testing.M) {
	hub.Isolate()
	testkit.Main(m)
}

// user runs commands with one environment and one cache. The test fails if one of them
// prints a secret, or leaves one in the cache.
type user struct {
	t     testing.TB
	env   []string
	cache string
}

func newUser(t testing.TB, env []string) user {
	home := t.TempDir()
	u := user{t, append(env, "XDG_CACHE_HOME="+home), filepath.Join(home, "ndfs")}
	t.Cleanup(func() {
		_ = filepath.WalkDir(u.cache, func(path string, entry fs.DirEntry, _ error) error { // there may be no cache
			if info, err := os.Stat(path); err == nil && !entry.IsDir() && info.Size() < 64<<20 {
				u.noSecret("the cache", path+string(testkit.ReadFile(t, path)))
			}
			return nil
		})
	})
	return u
}

// with returns the same user with more variables.
func (u user) with(env ...string) user {
	u.env = append(u.env[:len(u.env):len(u.env)], env...)
	return u
}

func (u user) noSecret(where, text string) {
	u.t.Helper()
	for _, secret := range []string{hub.Token, hub.Signature} {
		if at := strings.Index(text, secret); at >= 0 {
			u.t.Errorf("%s has a secret: %q", where, text[max(at-200, 0):at+len(secret)])
		}
	}
}

func (u user) command(args ...string) *exec.Cmd {
	cmd := testkit.NDFS(u.t, args...)
	cmd.Env = append(os.Environ(), u.env...)
	return cmd
}

// ends runs a command that must end with a status, and say all the phrases on either stream.
func (u user) ends(status int, args []string, phrases ...string) string {
	u.t.Helper()
	result := testkit.Finish(u.t, u.command(args...))
	if result.Status != status {
		u.t.Errorf("%q: exit status %d, want %d\n%s", args, result.Status, status, result.Stderr)
	}
	u.noSecret("the output of "+args[0], result.Stdout+result.Stderr)
	testkit.Contains(u.t, result.Stdout+result.Stderr, phrases...)
	return result.Stdout
}

func (u user) run(args ...string) string {
	u.t.Helper()
	return u.ends(0, args)
}

func (u user) mount(source string, flags ...string) *testkit.Mounted {
	u.t.Helper()
	m := testkit.MountEnv(u.t, u.env, source, append([]string{"--cache-dir", u.cache, "--log-level=debug"}, flags...)...)
	u.t.Cleanup(func() { u.unmount(m) })
	return m
}

func (u user) unmount(m *testkit.Mounted) {
	u.t.Helper()
	if testkit.IsMounted(m.Dir) {
		u.noSecret("the status", string(testkit.ReadFile(u.t, m.Path(".ndfs/status.json"))))
		u.noSecret("the mount table", string(testkit.ReadFile(u.t, "/proc/self/mountinfo")))
	}
	m.Unmount()
	u.noSecret("the log", m.Log())
}

// python runs a script of testdata, which finds the client and the binary.
func (u user) python(script string, args ...string) string {
	u.t.Helper()
	cmd := testkit.Command(u.t, testkit.Tool(u.t, "conda/bin/python"), append([]string{"testdata/" + script}, args...)...)
	cmd.Env = append(append(os.Environ(), u.env...),
		"PYTHONPATH="+filepath.Join(testkit.Root(), "python"), "PATH="+filepath.Dir(testkit.Binary())+":"+os.Getenv("PATH"))
	return testkit.Output(u.t, cmd)
}

// container returns the bytes of an MXNet list.
func container(t testing.TB, arrays ...testkit.Array) []byte {
	path := filepath.Join(t.TempDir(), "m.params")
	testkit.WriteParams(t, path, arrays...)
	return testkit.ReadFile(t, path)
}

// holds checks the end of an .npy file.
func holds(t testing.TB, npy []byte, want testkit.Array) {
	t.Helper()
	if !bytes.HasSuffix(npy, want.Bytes()) {
		t.Errorf("%d bytes are not those of %s", len(npy), want.Name)
	}
}

// shardSet returns the files of two shards and their index, model.safetensors.index.json.
func shardSet(t testing.TB, first, second testkit.Array) map[string][]byte {
	files := map[string][]byte{
		"model.safetensors.index.json": []byte(`{"weight_map": {"` + first.Name + `": "part 1.safetensors", "` + second.Name + `": "part#2.safetensors"}}`),
	}
	dir := t.TempDir()
	for name, array := range map[string]testkit.Array{"part 1.safetensors": first, "part#2.safetensors": second} {
		testkit.WriteParams(t, dir+"/m.params", array)
		testkit.Run(t, "save", filepath.Join(dir, name), dir+"/m.params")
		files[name] = testkit.ReadFile(t, filepath.Join(dir, name))
	}
	return files
}
