// Package torch checks what a mount shows of checkpoints against PyTorch itself.
package torch

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ndfs/format"
	"ndfs/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// expectedFile is what testdata/checkpoints.py says of a file that it wrote.
type expectedFile struct {
	File     string
	Named    bool
	Tensors  []tensor
	Skipped  map[string]string // a phrase of each reason
	NoTensor []string          `json:"no_tensor"`
	Warnings map[string]string
	Metadata any
}

type tensor struct {
	Name, File, DType, SHA256 string
	Shape                     []int64
	SameAs                    string `json:"same_as"`
	// Dequantized is the SHA-256 of a quantized tensor as float32.
	Dequantized  string
	Quantization struct{ Scheme string }
	Placement    format.Placement
}

type index struct {
	Format   string
	Named    bool
	Tensors  []tensor
	Skipped  []format.Skipped
	Warnings []format.Warning
	Metadata any
}

// checkpoints is a mounted folder of files that PyTorch wrote.
type checkpoints struct {
	*testkit.Mounted
	source string
}

// writeAndCheck runs a script that writes checkpoints, and compares a mount of them
// with what it expects.
func writeAndCheck(t *testing.T, script string, args ...string) checkpoints {
	source := t.TempDir()
	testkit.Python(t, append([]string{"-B", script, source}, args...)...)
	c := checkpoints{testkit.Mount(t, source, "--metadata-ttl", "0"), source}
	var files []expectedFile
	testkit.Must(t, json.Unmarshal(testkit.ReadFile(t, c.Path("expected.json")), &files))
	if len(files) == 0 {
		t.Fatal("no files were written")
	}
	for _, want := range files {
		t.Run(want.File, func(t *testing.T) { c.checkFile(t, want) })
	}
	return c
}

func TestPublishedModel(t *testing.T) {
	t.Parallel()
	writeAndCheck(t, "testdata/resnet.py", testkit.Tool(t, "models/models--timm--resnet18.a1_in1k"))
}

// TestCheckpoints is one test because PyTorch is slow to start.
func TestCheckpoints(t *testing.T) {
	t.Parallel()
	c := writeAndCheck(t, "testdata/checkpoints.py")
	source := c.source
	t.Run("nothing is executed", func(t *testing.T) {
		if _, err := os.Stat(filepath.Join(source, "executed")); err == nil {
			t.Error("a pickle was executed")
		}
	})
	t.Run("a model is rebuilt with NumPy", func(t *testing.T) { testkit.Python(t, "testdata/resume.py", source, c.Dir) })
	t.Run("several saves in one file", func(t *testing.T) {
		for _, name := range []string{"zip-zip.pt", "zip-same.pt", "zip-legacy.pt", "zip-long.pt", "npz-npz.npz"} {
			c.refusal(t, name, "several saves")
		}
	})
	t.Run("pickles that are no checkpoints", func(t *testing.T) {
		c.refusal(t, "settings.pt", "pickle", "no tensors")
		if info, err := os.Stat(c.Path("pickle.bin")); err != nil || info.IsDir() {
			t.Errorf("a plain pickle named *.bin is not shown as a file: %v", err)
		}
	})
	t.Run("checksums", c.checkChecksums)
	for _, layout := range []string{"zip", "legacy"} {
		t.Run("a download of the "+layout+" layout", func(t *testing.T) { c.checkDownload(t, "layers-"+layout+"-2.pt") })
	}
}

func (c checkpoints) checkFile(t *testing.T, want expectedFile) {
	var got index
	testkit.Must(t, json.Unmarshal(testkit.ReadFile(t, c.Path(want.File, ".ndfs/index.json")), &got))
	if got.Format != "torch" || got.Named != want.Named || len(got.Tensors) != len(want.Tensors) ||
		len(got.Skipped) != len(want.Skipped) || len(got.Warnings) != len(want.Warnings) {
		t.Fatalf("index = %+v\nwant %+v", got, want)
	}
	var files []string
	for i, tensor := range got.Tensors {
		files = append(files, tensor.File)
		tensor.SHA256 = fmt.Sprintf("%x", sha256.Sum256(npyData(t, c.Path(want.File, tensor.File))))
		if tensor.Quantization.Scheme != "" {
			floats := strings.TrimSuffix(tensor.File, ".npy") + "@float32.npy"
			tensor.Dequantized = fmt.Sprintf("%x", sha256.Sum256(npyData(t, c.Path(want.File, floats))))
		}
		if tensor.File = ""; !reflect.DeepEqual(tensor, want.Tensors[i]) {
			t.Errorf("tensor %d = %v; want %v", i, tensor, want.Tensors[i])
		}
	}
	if listed := testkit.Names(t, c.Path(want.File)); !slices.Equal(listed, files) {
		t.Errorf("listed %q; want %q", listed, files)
	}
	for _, skipped := range got.Skipped {
		if phrase, ok := want.Skipped[skipped.Name]; !ok || !strings.Contains(skipped.Reason, phrase) ||
			skipped.NoTensor != slices.Contains(want.NoTensor, skipped.Name) {
			t.Errorf("skipped %v; want %v, and no tensor in %q", skipped, want.Skipped, want.NoTensor)
		}
	}
	for _, warning := range got.Warnings {
		if phrase, ok := want.Warnings[warning.Name]; !ok || !strings.Contains(warning.Reason, phrase) {
			t.Errorf("warning %v; want %v", warning, want.Warnings)
		}
	}
	if !reflect.DeepEqual(got.Metadata, want.Metadata) {
		t.Errorf("metadata = %v\nwant %v", got.Metadata, want.Metadata)
	}
}

func npyData(t *testing.T, path string) []byte {
	const preamble = 10
	file := testkit.ReadFile(t, path)
	return file[preamble+bytes.IndexByte(file[preamble:], '\n')+1:]
}

// refusal returns why a container cannot be listed, which `ndfs ls` must say too.
func (c checkpoints) refusal(t *testing.T, name string, phrases ...string) string {
	t.Helper()
	if _, err := os.ReadDir(c.Path(name)); !errors.Is(err, syscall.EIO) {
		t.Errorf("listing %s: %v; want EIO", name, err)
	}
	testkit.Fails(t, testkit.NDFS(t, "ls", filepath.Join(c.source, name)), 1, phrases...)
	reason := string(testkit.ReadFile(t, c.Path(name, ".ndfs/error")))
	testkit.Contains(t, reason, phrases...)
	return reason
}

const victim = "model.layers.123.self_attn.q_proj.weight"

// locateVictim returns a file's bytes, the victim's, and an offset among those.
func (c checkpoints) locateVictim(t *testing.T, name string) (file, tensor []byte, inside int) {
	file, tensor = testkit.ReadFile(t, filepath.Join(c.source, name)), npyData(t, c.Path(name, victim+".npy"))
	return file, tensor, bytes.Index(file, tensor) + 100
}

func (c checkpoints) checkChecksums(t *testing.T) {
	for _, sound := range []string{"layers-zip-2.pt", "deflated.pt", "no-crc.pt", "layers-legacy-2.pt",
		"arrays-zip-2.pt", "arrays-deflated.pt", "dumped-2.pt", "old.pth", "static-zip-2.pt", "scripted.pt"} {
		testkit.Run(t, "verify", filepath.Join(c.source, sound))
	}
	data, _, inside := c.locateVictim(t, "layers-zip-2.pt")
	data[inside] ^= 1
	testkit.WriteFile(t, filepath.Join(c.source, "flipped.pt"), data)
	testkit.Fails(t, testkit.NDFS(t, "verify", filepath.Join(c.source, "flipped.pt")), 1, "CRC", "data/123")
}

// checkDownload cuts a file short, and then lets it finish.
func (c checkpoints) checkDownload(t *testing.T, whole string) {
	data, want, cut := c.locateVictim(t, whole)
	name := "partial-" + whole
	file, err := os.Create(filepath.Join(c.source, name))
	testkit.Must(t, err)
	defer file.Close()
	_, err = file.Write(data[:cut])
	testkit.Must(t, err)

	reason := c.refusal(t, name, fmt.Sprintf("cut short in tensor %q", victim))
	var missing int
	_, count, _ := strings.Cut(reason, "at least")
	if _, err := fmt.Sscan(count, &missing); err != nil || missing > len(data)-cut || missing < (len(data)-cut)*99/100 {
		t.Errorf("%s; want nearly %d bytes missing", reason, len(data)-cut)
	}

	_, err = file.Write(data[cut:])
	testkit.Must(t, err)
	if !bytes.Equal(npyData(t, c.Path(name, victim+".npy")), want) {
		t.Errorf("once complete, %s has other bytes", victim)
	}
}
