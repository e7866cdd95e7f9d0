package writers_test

import (
	"encoding/json"
	"os"
	"testing"

	"ndfs/internal/testkit"
)

// job is a Python process that serves many tests, since its imports are slow.
type job struct {
	calls   *json.Encoder
	replies *json.Decoder
}

// startJob imports a module of testdata, and does not wait for that.
func startJob(t testing.TB, environment, module string) *job {
	cmd := testkit.Command(t, testkit.Tool(t, environment+"/bin/python"), "-B", "testdata/job.py", module)
	cmd.Env, cmd.Stderr = append(os.Environ(), "HF_HUB_OFFLINE=1"), os.Stderr
	calls, err := cmd.StdinPipe()
	testkit.Must(t, err)
	replies, err := cmd.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return &job{json.NewEncoder(calls), json.NewDecoder(replies)}
}

// call returns a function's result. An exception fails the test.
func (j *job) call(t testing.TB, function string, args ...any) json.RawMessage {
	t.Helper()
	testkit.Must(t, j.calls.Encode(append([]any{function}, args...)))
	var reply struct {
		Result json.RawMessage
		Error  string
	}
	if err := j.replies.Decode(&reply); err != nil || reply.Error != "" {
		t.Fatalf("%s%v: %v\n%s", function, args, err, reply.Error)
	}
	return reply.Result
}
