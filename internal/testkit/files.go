package testkit

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// ReadFile returns a file's bytes.
func ReadFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	Must(t, err)
	return data
}

// WriteFile puts a file in place by rename, making its directory.
func WriteFile(t testing.TB, path string, data []byte) {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path+".new", data, 0o644))
	Must(t, os.Rename(path+".new", path))
}

// Names returns a directory's names in the order in which it lists them.
func Names(t testing.TB, dir string) []string {
	t.Helper()
	file, err := os.Open(dir)
	Must(t, err)
	defer file.Close()
	names, err := file.Readdirnames(0)
	Must(t, err)
	return names
}

// Array is a float32 tensor whose bytes follow from its seed.
type Array struct {
	Name  string
	Shape []int64
	Seed  uint64
}

// Size returns the length of the array's bytes.
func (a Array) Size() int64 {
	size := int64(4)
	for _, length := range a.Shape {
		size *= length
	}
	return size
}

// Reader returns the array's bytes, which are random bits and so include NaNs.
func (a Array) Reader() io.Reader {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], a.Seed)
	return io.LimitReader(rand.NewChaCha8(seed), a.Size())
}

// Bytes returns all that Reader does.
func (a Array) Bytes() []byte {
	data := make([]byte, a.Size())
	_, _ = io.ReadFull(a.Reader(), data)
	return data
}

// Arrays returns count arrays of one shape, named t0, t1 and so on.
func Arrays(count int, shape ...int64) []Array {
	arrays := make([]Array, count)
	for i := range arrays {
		arrays[i] = Array{fmt.Sprintf("t%d", i), shape, uint64(i)}
	}
	return arrays
}

// WriteParams puts an MXNet list in place by rename, without the product's help.
func WriteParams(t testing.TB, path string, arrays ...Array) {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	file, err := os.Create(path + ".new")
	Must(t, err)
	out := bufio.NewWriterSize(file, 1<<20)
	put := func(fields ...any) {
		for _, field := range fields {
			_ = binary.Write(out, binary.LittleEndian, field) // Flush reports it
		}
	}
	put(uint64(0x112), uint64(0), uint64(len(arrays)))
	for _, a := range arrays {
		put(uint32(0xF993FAC9), int32(0), int32(len(a.Shape)), a.Shape, []int32{1, 0, 0})
		_, err := out.ReadFrom(a.Reader())
		Must(t, err)
	}
	put(uint64(len(arrays)))
	for _, a := range arrays {
		put(uint64(len(a.Name)), []byte(a.Name))
	}
	Must(t, out.Flush())
	Must(t, file.Close())
	Must(t, os.Rename(path+".new", path))
}
