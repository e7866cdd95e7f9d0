package soak

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"path"
	"strings"

	"ndfs/format"
	"ndfs/internal/export"
	"ndfs/internal/extent"
	"ndfs/internal/view"
)

// Every source holds float32 matrices in which any one element tells which
// generation wrote it, and so what every other byte of the file must be. Shapes
// differ between generations, so that one's index does not fit another's data.
// testdata/client.py knows these rules too.
var containers = [...]string{"a.params", "b.safetensors", "c.npz", "deflated.npz"}

const (
	// plainFile is no container, and holds the elements of one matrix.
	plainFile = "plain.f32"
	sources   = len(containers) + 1
	matrices  = 6
	columns   = 512
	minRows   = 64
	// valueMask keeps an element exact in float32.
	valueMask = 1<<24 - 1
)

// matrix is one tensor of one source, in whatever generation.
type matrix struct {
	source int // among the containers, and plainFile after them
	index  int
}

var plainMatrix = matrix{len(containers), matrices - 1}

func (m matrix) name() string { return fmt.Sprint("t", m.index) }

func (m matrix) rows(generation int) int { return minRows<<m.index + generation%5 }

func (m matrix) salt(element int) uint32 {
	return uint32(element+(m.source*matrices+m.index)<<22) * 2654435761 >> 8
}

func (m matrix) value(generation, element int) float32 {
	return float32((m.salt(element) + uint32(generation)) & valueMask)
}

func (m matrix) generationOf(value float32, element int) int {
	return int((uint32(value) - m.salt(element)) & valueMask)
}

//go:norace
func (m matrix) bytes(generation int) []byte {
	data := make([]byte, 4*columns*m.rows(generation))
	for i := range len(data) / 4 {
		binary.LittleEndian.PutUint32(data[4*i:], math.Float32bits(m.value(generation, i)))
	}
	return data
}

func (m matrix) tensor(generation int) export.Tensor {
	data := extent.Bytes(m.bytes(generation))
	stored := &format.Tensor{DType: format.Float32, Shape: []int64{int64(m.rows(generation)), columns}}
	stored.Data.Length = data.Length
	locate := func(span format.Span) extent.Extent { return data.Slice(span.Offset, span.Length) }
	return export.Tensor{Name: m.name(), View: view.Of(stored), Locate: locate}
}

func sourceName(source int) string {
	switch source {
	case wholeStore:
		return "the root"
	case savedFile:
		return "a saved file"
	case plainMatrix.source:
		return plainFile
	}
	return containers[source]
}

// sourceFile returns the bytes of one generation of a source.
func sourceFile(ctx context.Context, source, generation int) ([]byte, error) {
	if source == plainMatrix.source {
		return plainMatrix.bytes(generation), nil
	}
	name := containers[source]
	data, err := container(ctx, path.Ext(name)[1:], source, matrices, generation)
	if err == nil && strings.HasPrefix(name, "deflated") {
		return deflate(data)
	}
	return data, err
}

func container(ctx context.Context, ext string, source, count, generation int) ([]byte, error) {
	contents := export.Contents{Named: true}
	for index := range count {
		contents.Tensors = append(contents.Tensors, matrix{source, index}.tensor(generation))
	}
	file, err := export.Plan(ext, contents)
	if err != nil {
		return nil, err
	}
	data := bytes.NewBuffer(make([]byte, 0, file.Size))
	err = file.CopyTo(ctx, data)
	return data.Bytes(), err
}

func deflate(stored []byte) ([]byte, error) {
	archive, err := zip.NewReader(bytes.NewReader(stored), int64(len(stored)))
	if err != nil {
		return nil, err
	}
	var data bytes.Buffer
	deflated := zip.NewWriter(&data)
	deflated.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) {
		return flate.NewWriter(w, flate.NoCompression) // inflated all the same, and cheap to write
	})
	if err := deflated.AddFS(archive); err != nil {
		return nil, err
	}
	err = deflated.Close()
	return data.Bytes(), err
}
