package training

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/fakecuda"
	"ndfs/internal/testkit/lights3"
)

// built returns a path beneath build/, which a target of the Makefile makes.
func built(t *testing.T, target, path string) string {
	t.Helper()
	path = filepath.Join(testkit.Root(), "build", target, path)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v: run `make %s`", err, target)
	}
	return path
}

func TestWithoutCgo(t *testing.T) {
	binary, s, machine := built(t, "nocgo", "ndfs"), localStore(t), fakecuda.New(t)
	s.put("a.params", modelA)
	socket := serve(t, binary, s.url, machine.Env)
	testkit.Fails(t, testkit.Command(t, binary, "stage", "a.params", "--device=cuda:0", "--socket", socket), 1, "staging is unavailable", "CGO_ENABLED=0")
	j, through := startJob(t, machine.Env...), fmt.Sprintf("socket=%q", socket)
	j.fails(call("share", "a.params", through, onGPU), "staging is unavailable", "CGO_ENABLED=0")
	j.holds(call("share", "a.params", through), 4, modelA)
	j.holds(call("load", "a.params", through, onGPU), 0, modelA)
}

func TestFineTuningExample(t *testing.T) {
	example := func(name string, args ...string) string {
		return testkit.Output(t, python(t, "conda", nil, append([]string{filepath.Join(testkit.Root(), "examples", name)}, args...)...))
	}
	dir := t.TempDir()
	example("pretrain.py", dir)
	m := testkit.Mount(t, dir)
	printed := example("finetune.py", m.Dir, filepath.Join(dir, "tuned.safetensors"), "--workers=2")
	var losses []float64
	for _, match := range regexp.MustCompile(`loss (\S+)`).FindAllStringSubmatch(printed, -1) {
		loss, err := strconv.ParseFloat(match[1], 64)
		testkit.Must(t, err)
		losses = append(losses, loss)
	}
	if len(losses) != 4 || !(losses[3] < losses[0]/2) {
		t.Errorf("the loss does not halve:\n%s", printed)
	}
	testkit.Contains(t, testkit.Run(t, "ls", filepath.Join(dir, "tuned.safetensors")), "0.weight", "2.bias")
}

// TestTheManualsExamples runs each but MXNet's, in an empty folder.
func TestTheManualsExamples(t *testing.T) {
	page, _, _ := strings.Cut(string(testkit.ReadFile(t, filepath.Join(testkit.Root(), "docs/training.md"))), "### MXNet")
	dir := t.TempDir()
	s3 := lights3.Start(t, dir)
	j := startJob(t, s3.Env()...)
	j.do(`
import io, os, struct, PIL.Image, torch
os.chdir(%q)
os.makedirs("models/tiny"), os.mkdir("data")
tiny = torch.nn.ModuleDict({"embed": torch.nn.Embedding(1000, 64), "fc": torch.nn.Linear(64, 256)})
ndfs.save("models/tiny/model.safetensors", tiny.state_dict())
PIL.Image.new("RGB", (40, 30)).save(picture := io.BytesIO(), "JPEG")
record = struct.pack("<IfQQ", 0, 7, 0, 0) + picture.getvalue()
with open("data/train.rec", "wb") as file:
    file.write(600 * (struct.pack("<II", 0xCED7230A, len(record)) + record + bytes(-len(record) %% 4)))`, dir)
	examples := regexp.MustCompile("(?s)```python\n(.*?)```").FindAllStringSubmatch(page, -1)
	if len(examples) < 6 {
		t.Fatalf("found %d examples", len(examples))
	}
	for _, example := range examples {
		j.do("os.chdir(%q); exec(%q, {})", t.TempDir(), strings.ReplaceAll(example[1], "s3://", s3.URL("")))
	}
}

func TestMXNetRecipe(t *testing.T) {
	_, section, _ := strings.Cut(string(testkit.ReadFile(t, filepath.Join(testkit.Root(), "docs/training.md"))), "### MXNet")
	_, recipe, _ := strings.Cut(section, "```python")
	recipe, _, _ = strings.Cut(recipe, "```")
	s := localStore(t)
	s.put("a.params", modelA)
	testkit.Run(t, "save", s.url+"/model.safetensors", s.url+"/a.params")
	j := startJobIn(t, "mxnet")
	j.do("%s", strings.ReplaceAll(recipe, "/mnt/m", s.mount(t, nil).Dir))
	for _, variable := range []string{"params", "same"} {
		j.holds("{name: array.asnumpy() for name, array in "+variable+".items()}", 0, modelA)
	}
}
