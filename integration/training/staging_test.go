package training

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/fakecuda"
	"ndfs/internal/testkit/proxy"
	"ndfs/internal/wire"
)

type status struct {
	Socket      string
	MetricsAddr string `json:"metrics_addr"`
	Goroutines  int
	Staged      []wire.Staged
}

func statusOf(m *testkit.Mounted) (s status) {
	m.Status(&s)
	return s
}

// host has two GPUs, and a mount of a.params, b.params and c.params, which take 4 MiB each.
type host struct {
	*testkit.Mounted
	store
	t       *testing.T
	machine *fakecuda.Machine
}

var modelA = model(1, 4)

func newHost(t *testing.T, settings []string, flags ...string) host {
	h := host{store: localStore(t), t: t, machine: fakecuda.New(t, settings...)}
	for i, name := range []string{"a", "b", "c"} {
		h.put(name+".params", model(uint64(i+1), 4))
	}
	h.Mounted = h.mount(t, h.machine.Env, append(flags, "--metadata-ttl=0")...)
	return h
}

func (h host) command(args ...string) *exec.Cmd {
	cmd := testkit.NDFS(h.t, args...)
	cmd.Env = append(os.Environ(), h.machine.Env...)
	return cmd
}

func (h host) staging(name string, flags ...string) *exec.Cmd {
	return h.command(append([]string{"stage", h.Path(name), "--device", "cuda:0"}, flags...)...)
}

func (h host) job(env ...string) *job { return startJob(h.t, slices.Concat(h.machine.Env, env)...) }

// awaitCopies waits until the daemon lists exactly these, each as "PATH JOBS HELD".
func awaitCopies(t *testing.T, m *testkit.Mounted, want ...string) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprintf("the copies %q", want), func() bool {
		var got []string
		for _, staged := range statusOf(m).Staged {
			got = append(got, fmt.Sprint(staged.Path, " ", staged.Jobs, staged.Held))
		}
		return slices.Equal(got, want)
	})
}

func TestStageAttachAndUnstage(t *testing.T) {
	h := newHost(t, nil, "--metrics-addr=127.0.0.1:0")
	testkit.Contains(t, testkit.Output(t, h.staging("a.params", "--verify")), "verified and staged a.params: 4 tensors, 4.0 MiB on GPU-fa")
	testkit.Output(t, h.staging("a.params"))
	testkit.Output(t, h.staging("b.params/t2.npy"))
	testkit.Contains(t, testkit.Run(t, "status", h.Dir), "a.params: 4 tensors", "b.params/t2.npy: 1 tensor", "held, 0 jobs")
	reply, err := http.Get("http://" + statusOf(h.Mounted).MetricsAddr + "/metrics")
	testkit.Must(t, err)
	defer reply.Body.Close()
	metrics, err := io.ReadAll(reply.Body)
	testkit.Must(t, err)
	testkit.Contains(t, string(metrics), "ndfs_staged_bytes 6.291456e+06", "socket_stage")

	// This job's cuda:1 is the command's cuda:0.
	j := h.job("CUDA_VISIBLE_DEVICES=1,0")
	j.do("a = %s", call("share", h.Path("a.params"), `device="cuda:1"`))
	j.holds(call("share", h.Path("b.params"), `device="cuda:1"`, `names=["t2"]`), 1, model(2, 4)[2:3])
	if n := h.machine.Allocations(); n != 2 {
		t.Errorf("%d allocations, want 2", n)
	}

	testkit.Fails(t, h.command("unstage", h.Path("a.params"), "--device", "cuda:1"), 1, "not staged")
	testkit.Contains(t, testkit.Run(t, "unstage", h.Path("a.params")), "still in use by 1 job")
	testkit.Must(t, os.Remove(filepath.Join(h.url, "b.params")))
	testkit.Run(t, "unstage", h.Path("b.params"))
	awaitCopies(t, h.Mounted, "a.params 1 false")
	j.holds("a", 4, modelA)
	j.do("del a")
	awaitCopies(t, h.Mounted)
	if used := h.machine.InUse(); used != 0 {
		t.Errorf("%d bytes stay on the device", used)
	}
	h.Unmount()
	h.machine.CheckNoLeaks()
}

func TestStageShowsProgressOnATerminal(t *testing.T) {
	s, link := s3Store(t)
	s.put("m.params", model(1, 8))
	machine := fakecuda.New(t)
	m := s.mount(t, machine.Env)
	link.Set(proxy.Faults{Bandwidth: 4 << 20})
	const inTerminal = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]))"
	cmd := python(t, "conda", machine.Env, "-c", inTerminal, testkit.Binary(), "stage", m.Path("m.params"), "--device=cuda:0")
	testkit.Contains(t, testkit.Output(t, cmd), "staging", "%", "staged m.params")
}

func TestSimultaneousJobsShareOneUpload(t *testing.T) {
	machine := fakecuda.New(t)
	_, link, m := stall(t, machine.Env)
	jobs := []*job{startJob(t, machine.Env...), startJob(t, machine.Env...), startJob(t, machine.Env...)}
	for _, j := range jobs {
		j.begin("arrays = %s", call("share", m.Path("m.params"), onGPU))
	}
	awaitCopies(t, m, "m.params 3 false")
	link.Set(proxy.Faults{})
	for _, j := range jobs {
		j.succeed()
		j.holds("arrays", 24, model(1, 24))
	}
	if n := machine.Allocations(); n != 1 {
		t.Errorf("%d allocations, want 1", n)
	}
}

func TestBudget(t *testing.T) {
	h := newHost(t, nil, "--device-memory=9M")
	first, second := h.job(), h.job()
	first.do("a = %s", call("share", h.Path("a.params"), onGPU))
	second.do("b = %s", call("share", h.Path("b.params"), onGPU))
	second.fails(call("share", h.Path("c.params"), onGPU), "c.params", "needs 4.0 MiB", "budget is 9.0 MiB", "8.0 MiB of that")
	testkit.Fails(t, h.staging("c.params"), 1, "budget")
	testkit.Contains(t, testkit.Run(t, "status", h.Dir), "budget")

	first.kill()
	awaitCopies(t, h.Mounted, "a.params 0 false", "b.params 1 false")
	second.do("del b")
	awaitCopies(t, h.Mounted, "a.params 0 false", "b.params 0 false")
	second.holds(call("share", h.Path("c.params"), onGPU), 4, model(3, 4))
	awaitCopies(t, h.Mounted, "b.params 0 false", "c.params 0 false")
}

func TestANewVersionTakesOverTheHold(t *testing.T) {
	h := newHost(t, nil, "--device-memory=4M")
	testkit.Output(t, h.staging("a.params"))
	h.put("a.params", model(9, 4))
	h.job().holds(call("share", h.Path("a.params"), onGPU), 4, model(9, 4))
	awaitCopies(t, h.Mounted, "a.params 0 true")
}

func TestUnusableMachines(t *testing.T) {
	noDriver := t.TempDir()
	testkit.WriteFile(t, filepath.Join(noDriver, "libcuda.so.1"), nil)
	for want, settings := range map[string][]string{
		"no usable NVIDIA driver": {"LD_LIBRARY_PATH=" + noDriver},
		"no GPU is visible":       {"FAKECUDA_DEVICES=0"},
		"budget is 1.0 MiB":       {"FAKECUDA_MEMORY=2097152"},
		"compute mode":            {"FAKECUDA_EXCLUSIVE=1"},
	} {
		t.Run(want, func(t *testing.T) {
			h := newHost(t, settings)
			testkit.Fails(t, h.staging("a.params"), 1, want)
			j := h.job()
			j.fails(call("share", h.Path("a.params"), onGPU), want)
			j.holds(call("share", h.Path("a.params")), 4, modelA)
		})
	}
}

func TestWrongRequests(t *testing.T) {
	h := newHost(t, nil)
	testkit.Fails(t, h.staging("a.params", "--device=cuda:2"), 1, "no cuda:2", "2 GPUs")
	testkit.Fails(t, h.staging("a.params", "--device=gpu0"), 2, "cuda:N")
	testkit.Fails(t, h.command("stage", h.Path("a.params")), 2, "device")
	testkit.Fails(t, h.staging("a.params/absent.npy"), 1, "absent")
	testkit.Fails(t, h.staging("a.params/t0@999.npy"), 1, "@999")
	testkit.Fails(t, h.staging("."), 1, "name one of them")
	testkit.Fails(t, h.command("stage", h.url, "--device=cuda:0"), 1, "not in a mount")
	testkit.Fails(t, h.command("cuda-helper"), 1, "only the daemon")
	h.Kill()
	testkit.Fails(t, h.staging("a.params"), 1, "daemon", "died")
}

func TestACrashedHelperCostsOnlyItsUpload(t *testing.T) {
	h := newHost(t, nil)
	j := h.job()
	j.do("a = %s", call("share", h.Path("a.params"), onGPU))
	h.machine.Fail("cuMemcpyHtoDAsync_v2", fakecuda.Crash, 0)
	j.fails(call("share", h.Path("b.params"), onGPU), "the CUDA helper ended")
	j.holds("a", 4, modelA)
	j.holds(call("share", h.Path("a.params"), onGPU), 4, modelA)
	j.holds(call("share", h.Path("b.params"), onGPU), 4, model(2, 4))
	if got := testkit.ReadFile(t, h.Path("a.params/t0.raw")); !slices.Equal(got, modelA[0].Bytes()) {
		t.Error("the mount gives wrong bytes")
	}
}

func TestRequestsLeakNothingInTheDaemon(t *testing.T) {
	h := newHost(t, nil)
	j, path := h.job(), h.Path("a.params")
	round := func() {
		for _, request := range requests {
			j.do("%s", request(path))
		}
		j.do("%s", call("share", path, `names=["t0@float16"]`))
		j.fails(call("load", path, `names=["absent"]`), "absent")
		testkit.Run(t, "unstage", path)
		awaitCopies(t, h.Mounted)
	}
	// The FUSE server adds a few goroutines under load, and keeps them.
	const rounds, slack = 20, 10
	round()
	descriptors := func() int { return len(testkit.Names(t, fmt.Sprintf("/proc/%d/fd", h.Pid))) }
	before, goroutines := descriptors(), statusOf(h.Mounted).Goroutines
	for range rounds {
		round()
	}
	testkit.Eventually(t, "descriptors and goroutines to go", func() bool {
		return descriptors() <= before && statusOf(h.Mounted).Goroutines <= goroutines+slack
	})
	h.Unmount()
	h.machine.CheckNoLeaks()
}
