// This program lies in a module of its own. It prints a tensor twice: as the package
// reads it, and as a mount made by the package shows it.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"ndfs"
)

func main() {
	if err := run(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, source, dir string) error {
	client, err := ndfs.New(ndfs.Options{})
	if err != nil {
		return err
	}
	defer client.Close()
	checkpoint, err := client.Open(ctx, source)
	if err != nil {
		return err
	}
	defer checkpoint.Close()
	bias, err := checkpoint.Tensor("fc.bias")
	if err != nil {
		return err
	}
	read := make([]byte, bias.Info().Bytes)
	if err := bias.ReadAt(ctx, read, 0); err != nil {
		return err
	}

	mount, err := client.Mount(ctx, source, dir, ndfs.MountOptions{})
	if err != nil {
		return err
	}
	shown, err := os.ReadFile(dir + "/fc.bias.raw")
	fmt.Printf("%x %x\n", read, shown)
	return errors.Join(err, mount.Unmount())
}
