package views

import (
	"bytes"
	"encoding/json"
	"image/color"
	"image/png"
	"path/filepath"
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

const shownTensor = `w  int8  [2, 4, 10]  80 B

count  min  max    mean      std  NaN  inf
   80    0    2  0.0375  0.24717    0    0

[0, 0]  1  0  0  …  0  0  0
[0, 1]  0  0  0  …  0  0  0
[0, 2]  0  0  0  …  0  0  0
…
[1, 1]  0  0  0  …  0  0  0
[1, 2]  0  0  0  …  0  0  0
[1, 3]  0  0  0  …  0  0  2

0  78  ████████████████████████████████████████
1   1  ▌
2   1  ▌
`

const shownContainer = `  name       dtype    shape   min  max  mean  std  NaN  inf
  good       float32  [2]       1    3     2    1    0    0
! "\x1b[2J"  float32  [2, 2]    1    1     1    0    2    1  first NaN at [0, 1]

2 tensors, 24 B, 1 with NaN or infinity
`

func TestShow(t *testing.T) {
	source := samples(t)
	m := testkit.Mount(t, source)
	t.Chdir(source)

	t.Run("text is the same with and without a mount", func(t *testing.T) {
		for name, want := range map[string]string{"small.npz/w.npy": shownTensor, "diverged.npz": shownContainer} {
			for _, path := range []string{name, m.Path(name)} {
				if got := testkit.Run(t, "show", path); got != want {
					t.Errorf("%s: got\n%swant\n%s", path, got, want)
				}
			}
		}
	})
	t.Run("unusual tensors", func(t *testing.T) {
		for path, want := range map[string]string{
			"lone.npy":                    "240  to  255  2",
			"small.npz/z.npy":             "3-4j",
			"small.npz/w@0:0.raw":         "    0    -    -     -    -    0    0",
			"small.npz/w@1,3,9.txt":       "w  int8  []  1 B",
			"small.npz/w@1@bfloat16.npy":  "w  bfloat16  [4, 10]  80 B",
			"diverged.npz/%1B[2J@:,1.npy": "nan  nan",
			"packed.gguf/q.npy":           "real values, as @float32",
			"packed.gguf":                 "q8_0",
		} {
			testkit.Contains(t, testkit.Run(t, "show", path), want)
		}
	})
	t.Run("JSON", func(t *testing.T) {
		type report struct {
			Statistics struct{ NaN, Inf, Mean float64 }
			Histogram  struct{ Counts []int }
		}
		var tensor report
		var container struct{ Tensors []report }
		testkit.Must(t, json.Unmarshal([]byte(testkit.Run(t, "show", "--json", "small.npz/w@0.npy")), &tensor))
		testkit.Must(t, json.Unmarshal([]byte(testkit.Run(t, "show", "--json", "diverged.npz")), &container))
		if bad := container.Tensors[1].Statistics; tensor.Statistics.Mean != 0.025 || tensor.Histogram.Counts[0] != 39 || bad.NaN != 2 || bad.Inf != 1 {
			t.Errorf("got %+v and %+v", tensor, container)
		}
	})
	t.Run("a corrupt tensor fails, after its neighbours are shown", func(t *testing.T) {
		result := testkit.Fails(t, testkit.NDFS(t, "show", "torn.npz"), 1, "1 tensor could not be read")
		testkit.Contains(t, result.Stdout, "! torn: ", "  good  float64  [2]        1    1")
	})
	t.Run("bad rows are red on a terminal", func(t *testing.T) {
		const inTerminal = "import pty, sys; pty.spawn(sys.argv[1:])"
		t.Setenv("NO_COLOR", "")
		screen := testkit.Python(t, "-c", inTerminal, testkit.Binary(), "show", "diverged.npz")
		if strings.Count(screen, "\x1b[1;31m") != 1 || strings.Contains(screen, "\x1b[2J") {
			t.Errorf("got %q", screen)
		}
	})
	t.Run("pictures", testPictures)
}

func testPictures(t *testing.T) {
	file := filepath.Join(t.TempDir(), "a.png")
	testkit.Run(t, "show", "small.npz/w.npy", "--png", file)
	testkit.Contains(t, testkit.Run(t, "show", "lone.npy", "--png", file), "2×2; black to white is 0 to 255")
	encoded := testkit.ReadFile(t, file)
	picture, err := png.Decode(bytes.NewReader(encoded))
	testkit.Must(t, err)
	left, right := color.GrayModel.Convert(picture.At(0, 0)), color.GrayModel.Convert(picture.At(picture.Bounds().Dx()-1, 0))
	if left != (color.Gray{Y: 0}) || right != (color.Gray{Y: 255}) {
		t.Errorf("the top corners are %v and %v", left, right)
	}
	if testkit.Run(t, "show", "lone.npy", "--png", "-") != string(encoded) {
		t.Error("standard output got another picture")
	}

	before := testkit.ReadFile(t, "lone.npy")
	testkit.Fails(t, testkit.NDFS(t, "show", "lone.npy", "--png", "lone.npy"), 1, "is not a PNG file")
	if !bytes.Equal(testkit.ReadFile(t, "lone.npy"), before) {
		t.Error("the picture replaced its tensor")
	}
	testkit.Fails(t, testkit.NDFS(t, "show", "small.npz", "--png", file), 2, "draws one tensor", "small.npz/NAME.npy")
	testkit.Fails(t, testkit.NDFS(t, "show", "lone.npy", "--png", file, "--json"), 2)
	testkit.Contains(t, testkit.Run(t, "show", "packed.gguf", "--png", file), "2×64")
	testkit.Fails(t, testkit.NDFS(t, "show", "lone.npy", "--png", "/dev/full"), 1, "no space left")
	testkit.Fails(t, testkit.NDFS(t, "show", "."), 1, "diverged.npz")
}

func TestShowMNIST(t *testing.T) {
	digits := filepath.Join(testkit.Corpus(t), "idx/mnist-t10k-images-idx3-ubyte.gz")
	testkit.Contains(t, testkit.Run(t, "show", digits), "7,840,000    0  255  33.791  79.172")
	testkit.Contains(t, testkit.Run(t, "show", digits, "--png", filepath.Join(t.TempDir(), "a.png")), "the first 256 of 10000 tiles of 28×28")
}
