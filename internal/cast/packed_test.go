package cast

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ndfs/format"
	"ndfs/internal/testkit"
)

func TestPackedTypesAgainstTheirLibraries(t *testing.T) {
	dir := t.TempDir()
	testkit.Python(t, "testdata/packed.py", dir)
	files, err := os.ReadDir(dir)
	testkit.Must(t, err)
	if want := len(blockDecoders) + len(narrowTypes); len(files) != 2*want {
		t.Errorf("%d types have a judge, and %d have a decoder", len(files)/2, want)
	}
	for _, file := range files {
		name, isResult := strings.CutSuffix(file.Name(), ".float32")
		if !isResult {
			continue
		}
		from, _ := format.DTypeNamed(name)
		src, floats := testkit.ReadFile(t, filepath.Join(dir, name)), testkit.ReadFile(t, filepath.Join(dir, file.Name()))
		for _, to := range targets {
			checkCast(t, from, to, src, convert(t, &fastest, format.Float32, to, floats))
		}
	}
}

func BenchmarkDequantize(b *testing.B) {
	const n = 1 << 16
	for name := range blockDecoders {
		from, _ := format.DTypeNamed(name)
		count, size := from.Block()
		src, dst := noise(int(n/count*size)), make([]byte, 4*n)
		f, _ := Between(from, format.Float32)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(4 * n)
			for b.Loop() {
				f(dst, src)
			}
		})
	}
}
