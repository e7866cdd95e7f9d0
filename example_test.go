package ndfs_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"

	"ndfs"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// List the tensors of a checkpoint, and read one row of one of them.
func Example() {
	ctx := context.Background()
	client, err := ndfs.New(ndfs.Options{})
	check(err)
	defer client.Close()

	checkpoint, err := client.Open(ctx, "testdata/tiny.safetensors") // or s3://…, or hdfs://…
	check(err)
	defer checkpoint.Close()
	for _, tensor := range checkpoint.Tensors() {
		info := tensor.Info()
		fmt.Println(info.Name, info.DType, info.Shape)
	}

	weight, err := checkpoint.Tensor("fc.weight")
	check(err)
	row, err := weight.View("1", "float64")
	check(err)
	elements, values := make([]byte, row.Info().Bytes), make([]float64, 3)
	check(row.ReadAt(ctx, elements, 0))
	_, err = binary.Decode(elements, binary.LittleEndian, values)
	check(err)
	fmt.Println(values)
	// Output:
	// fc.weight float32 [2 3]
	// fc.bias float32 [2]
	// [0.25 3 -4]
}

// Convert a checkpoint to another format, with new names and half the precision.
func ExampleClient_Save() {
	ctx := context.Background()
	client, err := ndfs.New(ndfs.Options{})
	check(err)
	defer client.Close()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)

	checkpoint, err := client.Open(ctx, "testdata/tiny.safetensors")
	check(err)
	defer checkpoint.Close()
	var tensors []*ndfs.Tensor
	for _, tensor := range checkpoint.Tensors() {
		half, err := tensor.View("float16")
		check(err)
		tensors = append(tensors, half.Renamed("arg:"+tensor.Info().Name))
	}
	dest := filepath.Join(dir, "half.params")
	check(client.Save(ctx, dest, tensors, ndfs.SaveOptions{}))

	entries, err := client.ReadDir(ctx, dest)
	check(err)
	for _, entry := range entries {
		fmt.Println(entry.Name)
	}
	err = client.Save(ctx, dest, tensors, ndfs.SaveOptions{})
	fmt.Println("a second save is refused:", errors.Is(err, fs.ErrExist))
	// Output:
	// arg:fc.weight.npy
	// arg:fc.bias.npy
	// a second save is refused: true
}

// Read a checkpoint as a file of another format, without writing that file. Any file
// that a mount would show can be opened so.
func ExampleClient_OpenFile() {
	client, err := ndfs.New(ndfs.Options{})
	check(err)
	defer client.Close()

	file, err := client.OpenFile(context.Background(), "testdata/tiny.safetensors/.ndfs/as@float16.params")
	check(err)
	defer file.Close()
	magic := make([]byte, 2)
	_, err = file.ReadAt(magic, 0)
	check(err)
	fmt.Printf("%d bytes that start with % x\n", file.Size(), magic)
	// Output: 152 bytes that start with 12 01
}

// Show a directory of checkpoints to other programs.
func ExampleClient_Mount() {
	client, err := ndfs.New(ndfs.Options{})
	check(err)
	defer client.Close()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.Remove(dir)

	mount, err := client.Mount(context.Background(), "testdata", dir, ndfs.MountOptions{})
	check(err)
	bias, readErr := os.ReadFile(filepath.Join(dir, "tiny.safetensors/fc.bias.raw"))
	check(errors.Join(readErr, mount.Unmount()))
	fmt.Printf("% x\n", bias)
	// Output: 00 00 80 3f 00 00 80 bf
}

func ExampleConcat() {
	client, err := ndfs.New(ndfs.Options{})
	check(err)
	defer client.Close()
	checkpoint, err := client.Open(context.Background(), "testdata/tiny.safetensors/fc.weight.npy")
	check(err)
	defer checkpoint.Close()

	weight := checkpoint.Tensors()[0]
	twice, err := ndfs.Concat("twice", weight, weight)
	check(err)
	fmt.Println(twice.Info().Shape)
	// Output: [4 3]
}

// Average a checkpoint with a changed copy of itself, and see how far that moved it.
func ExampleDiff() {
	ctx := context.Background()
	client, err := ndfs.New(ndfs.Options{})
	check(err)
	defer client.Close()
	checkpoint, err := client.Open(ctx, "testdata/tiny.safetensors")
	check(err)
	defer checkpoint.Close()

	before, err := ndfs.Select(checkpoint.Tensors(), []string{"*.bias"}, nil)
	check(err)
	reversed, err := before[0].View("::-1")
	check(err)
	after, err := ndfs.Mean(ctx, [][]*ndfs.Tensor{before, {reversed}}, ndfs.MeanOptions{})
	check(err)
	comparisons, err := ndfs.Diff(ctx, before, after, ndfs.DiffOptions{AbsTolerance: 1e-6})
	check(err)
	for _, c := range comparisons {
		fmt.Printf("%s: equal %v, %+v\n", c.Name, c.Equal(), *c.Largest)
	}
	// Output: fc.bias: equal false, {Distance:1 Index:[0] A:1 B:0}
}
