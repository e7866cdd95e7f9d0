package formats_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"slices"
	"testing"

	"ndfs/format"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
)

// tarOf returns an archive of members given as a name and a content each.
func tarOf(t testing.TB, namesAndContents ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for member := range slices.Chunk(namesAndContents, 2) {
		testkit.Must(t, w.WriteHeader(&tar.Header{Name: member[0], Size: int64(len(member[1]))}))
		_, err := w.Write([]byte(member[1]))
		testkit.Must(t, err)
	}
	testkit.Must(t, w.Close())
	return out.Bytes()
}

var weights = string(safetensorsWithHeaderOf(64))

func TestTarHoldsOneContainer(t *testing.T) {
	archive := tarOf(t, "GGUF/config.yaml", "a: 1", "._weights.pt", "attributes", "weights", weights, "last.txt", "notes")
	c := formattest.Sound(t, parser("a.nemo", ""), archive, formattest.Tensor("w", format.Uint8, 5*512+72, 2))
	if len(c.Warnings) != 1 || recognises(archive) {
		t.Errorf("warnings = %+v; want one for the other files, and a tar in a *.bin to stay a file", c.Warnings)
	}
	// A second container may follow a cut that falls between two members.
	formattest.Refused(t, parser("a.nemo", ""), archive[:6*512], format.ErrCorrupt, "cut short")
	formattest.Refused(t, parser("a.nemo", ""), archive[:5*512+70], format.ErrCorrupt, "cut short in member weights: at least 4 bytes")
}

func TestTarRefusals(t *testing.T) {
	var dataSet []string
	for i := range 1001 {
		dataSet = append(dataSet, fmt.Sprint(i, ".txt"), "")
	}
	const external = "\x08\x08\x3a\x18\x2a\x16\x10\x01\x42\x01w\x6a\x0d\x0a\x08location\x12\x01d\x70\x01"
	for phrase, members := range map[string][]string{
		"several containers (a, __0_0.distcp)": {"a", weights, "__0_0.distcp", "\x28\xb5\x2f\xfd"},
		"more than 1000 members":               dataSet,
		"member inner.pth.tar":                 {"inner.pth.tar", string(tarOf(t, "a", weights))},
		"its tensors lie in d":                 {"m.onnx", external, "d", "data"},
	} {
		formattest.Refused(t, parser("a.tar", ""), tarOf(t, members...), format.ErrUnsupported, phrase)
	}
}

func FuzzTar(f *testing.F) {
	formattest.Fuzz(f, parser("a.nemo", ""), tarOf(f, "config", "a", "weights", weights))
}
