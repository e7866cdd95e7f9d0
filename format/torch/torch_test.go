package torch_test

import (
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"ndfs/format"
	"ndfs/format/torch"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
)

type expectedFile struct {
	File     string
	Named    bool
	Tensors  []expectedTensor
	Skipped  map[string]string
	Metadata any
}

type expectedTensor struct {
	Name, DType, SHA256 string
	Shape               []int64
	SameAs              string `json:"same_as"`
}

func TestWhatPyTorchWrites(t *testing.T) {
	dir := t.TempDir()
	testkit.Python(t, "testdata/checkpoints.py", dir)
	var files []expectedFile
	testkit.Must(t, json.Unmarshal(read(t, dir, "expected.json"), &files))
	for _, want := range files {
		t.Run(want.File, func(t *testing.T) { checkFile(t, read(t, dir, want.File), want) })
	}
	if _, err := os.Stat(filepath.Join(dir, "executed")); err == nil {
		t.Error("a pickle was executed")
	}
	t.Run("TorchScript", func(t *testing.T) {
		formattest.Refused(t, torch.Parse, read(t, dir, "torchscript.pt"), format.ErrUnsupported, "TorchScript")
	})
	for _, layout := range []string{"zip", "legacy"} {
		layers := read(t, dir, "layers-"+layout+"-2.pt")
		t.Run("listing "+layout, func(t *testing.T) { checkListingCost(t, layers) })
		t.Run("cut "+layout, func(t *testing.T) { checkCutIsExplained(t, layers) })
	}
}

func read(t testing.TB, path ...string) []byte {
	data, err := os.ReadFile(filepath.Join(path...))
	testkit.Must(t, err)
	return data
}

func checkFile(t *testing.T, data []byte, want expectedFile) {
	c := formattest.Parse(t, torch.Parse, data)
	if !torch.Match(data) || c.Named != want.Named || len(c.Tensors) != len(want.Tensors) || len(c.Skipped) != len(want.Skipped) {
		t.Fatalf("named %v, %d tensors, skipped %v; want %v, %d, %v", c.Named, len(c.Tensors), c.Skipped, want.Named, len(want.Tensors), want.Skipped)
	}
	for i, tensor := range c.Tensors {
		digest := fmt.Sprintf("%x", sha256.Sum256(elements(t, data, c, &tensor)))
		if got := (expectedTensor{tensor.Name, tensor.DType.String(), digest, tensor.Shape, tensor.SameAs}); !reflect.DeepEqual(got, want.Tensors[i]) {
			t.Errorf("tensor %d = %v; want %v", i, got, want.Tensors[i])
		}
	}
	for _, skipped := range c.Skipped {
		if phrase, ok := want.Skipped[skipped.Name]; !ok || !strings.Contains(skipped.Reason, phrase) {
			t.Errorf("skipped %v; want %v", skipped, want.Skipped)
		}
	}
	var metadata any = map[string]any{}
	if len(c.Metadata) > 0 {
		testkit.Must(t, json.Unmarshal(c.Metadata, &metadata))
	}
	if !reflect.DeepEqual(metadata, want.Metadata) {
		t.Errorf("metadata = %v\nwant %v", metadata, want.Metadata)
	}
}

// elements gathers a tensor, little-endian and in C order.
func elements(t *testing.T, data []byte, c *format.Container, tensor *format.Tensor) []byte {
	if tensor.Data.Member != 0 {
		member := c.Members[tensor.Data.Member-1]
		start, err := member.Locate(bytes.NewReader(data), int64(len(data)))
		testkit.Must(t, err)
		if data = data[start:][:member.StoredSize]; member.Codec == format.Deflate {
			data, err = io.ReadAll(flate.NewReader(bytes.NewReader(data)))
			testkit.Must(t, err)
		}
	}
	size := tensor.DType.Size()
	dense := slices.Clone(data[tensor.Data.Offset:][:tensor.Data.Length])
	if tensor.Strides != nil {
		dense = gather(dense, tensor.Shape, tensor.Strides, size)
	}
	if tensor.DType.Kind() == format.KindComplex {
		size /= 2
	}
	if tensor.BigEndian {
		for number := range slices.Chunk(dense, int(size)) {
			slices.Reverse(number)
		}
	}
	return dense
}

func gather(data []byte, shape, strides []int64, size int64) (dense []byte) {
	if len(shape) == 0 {
		return data[:size]
	}
	for i := range shape[0] {
		dense = append(dense, gather(data[i*strides[0]*size:], shape[1:], strides[1:], size)...)
	}
	return dense
}

func checkListingCost(t *testing.T, data []byte) {
	remote := &formattest.Remote{ReaderAt: bytes.NewReader(data)}
	_, err := torch.Parse(remote, int64(len(data)))
	testkit.Must(t, err)
	if remote.RoundTrips > 5 || remote.Fetched() > int64(len(data))*3/100 {
		t.Errorf("%d round trips and %d of %d bytes; want at most 5 and 3%%", remote.RoundTrips, remote.Fetched(), len(data))
	}
}

func checkCutIsExplained(t *testing.T, data []byte) {
	c := formattest.Parse(t, torch.Parse, data)
	victim := &c.Tensors[123]
	cut := bytes.Index(data, elements(t, data, c, victim)) + 100
	_, err := torch.Parse(bytes.NewReader(data[:cut]), int64(cut))
	formattest.CheckError(t, err, format.ErrCorrupt, fmt.Sprintf("cut short in tensor %q", victim.Name))
	var missing int
	_, count, _ := strings.Cut(err.Error(), "at least")
	if _, scanErr := fmt.Sscan(count, &missing); scanErr != nil || missing > len(data)-cut || missing < (len(data)-cut)*99/100 {
		t.Errorf("%v; want nearly %d bytes missing", err, len(data)-cut)
	}
}
