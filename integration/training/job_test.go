// Package training tests the socket, the Python client and GPU staging, with
// the real binary, real stores and the test double of the CUDA driver.
package training

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// python returns a command for an interpreter of .tools that finds the client and the binary.
func python(t testing.TB, environment string, env []string, args ...string) *exec.Cmd {
	cmd := testkit.Command(t, testkit.Tool(t, environment+"/bin/python"), args...)
	cmd.Env = append(os.Environ(),
		"PYTHONPATH="+filepath.Join(testkit.Root(), "python"),
		"PATH="+filepath.Dir(testkit.Binary())+":"+os.Getenv("PATH"))
	cmd.Env = append(cmd.Env, env...)
	return cmd
}

// job is a Python process that runs code on demand, and keeps its variables.
type job struct {
	t       testing.TB
	cmd     *exec.Cmd
	input   *json.Encoder
	replies *json.Decoder
}

type outcome struct {
	Seconds      float64
	Result       json.RawMessage
	Error, Crash string
}

func startJob(t testing.TB, env ...string) *job { return startJobIn(t, "conda", env...) }

func startJobIn(t testing.TB, environment string, env ...string) *job {
	cmd := python(t, environment, env, "testdata/job.py")
	cmd.Stderr = os.Stderr
	input, err := cmd.StdinPipe()
	testkit.Must(t, err)
	replies, err := cmd.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, cmd.Start())
	j := &job{t, cmd, json.NewEncoder(input), json.NewDecoder(replies)}
	t.Cleanup(j.kill)
	return j
}

func (j *job) kill() {
	_ = j.cmd.Process.Kill()
	_ = j.cmd.Wait()
}

func (j *job) begin(format string, args ...any) {
	j.t.Helper()
	testkit.Must(j.t, j.input.Encode(fmt.Sprintf(format, args...)))
}

// await returns an ndfs.Error in the outcome. Any other exception fails the test.
func (j *job) await() (o outcome) {
	j.t.Helper()
	if err := j.replies.Decode(&o); err != nil || o.Crash != "" {
		j.t.Fatalf("the job crashed: %v\n%s", err, o.Crash)
	}
	return o
}

func (j *job) succeed() outcome {
	j.t.Helper()
	o := j.await()
	if o.Error != "" {
		j.t.Fatalf("ndfs.Error: %s", o.Error)
	}
	return o
}

func (j *job) do(format string, args ...any) outcome {
	j.t.Helper()
	j.begin(format, args...)
	return j.succeed()
}

func (j *job) fails(code string, phrases ...string) {
	j.t.Helper()
	j.begin("%s", code)
	testkit.Contains(j.t, j.await().Error, phrases...)
}

func evaluate[T any](j *job, expression string) (value T) {
	j.t.Helper()
	testkit.Must(j.t, json.Unmarshal(j.do("result = %s", expression).Result, &value))
	return value
}

// holds checks that an expression gives a dict of exactly these arrays, of which some number are shared.
func (j *job) holds(expression string, shared int, arrays []testkit.Array) {
	j.t.Helper()
	j.do("checked = %s", expression)
	want := make(map[string]uint32)
	for _, array := range arrays {
		want[array.Name] = crc32.ChecksumIEEE(array.Bytes())
	}
	if got := evaluate[map[string]uint32](j, "sums(checked)"); !maps.Equal(got, want) {
		j.t.Errorf("%s has the sums %v, want %v", expression, got, want)
	}
	if got := evaluate[int](j, "count_shared(checked)"); got != shared {
		j.t.Errorf("%s has %d shared arrays, want %d", expression, got, shared)
	}
	j.do("del checked")
}

// call returns the code of a call of the client, with any keyword arguments.
func call(function, path string, keywords ...string) string {
	return fmt.Sprintf("ndfs.%s(%q, %s)", function, path, strings.Join(keywords, ", "))
}

const onGPU = `device="cuda:0"`

// model returns tensors of 1 MiB each. Another version has other bytes.
func model(version uint64, tensors int) []testkit.Array {
	arrays := testkit.Arrays(tensors, 256, 1024)
	for i := range arrays {
		arrays[i].Seed += 1000 * version
	}
	return arrays
}
