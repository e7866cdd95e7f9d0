package cache

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// store writes a run of blocks and then their checksums, which make them present.
// The caller holds e.writing, and keeps the file open.
func (e *entry) store(blocks span, pieces [][]byte, table sums, direct bool) error {
	if err := e.hold(blocks); err != nil {
		return err
	}
	defer e.release(blocks)
	if err := e.reserve(blocks); err != nil {
		return err
	}
	off, n := e.bytesOf(blocks)
	if !direct || e.writeDirect(pieces, off, n) != nil {
		for _, piece := range pieces {
			if err := e.write(piece, off); err != nil {
				return err
			}
			off += int64(len(piece))
		}
	}
	return e.write(table, e.sumAt(blocks.first))
}

// writeDirect writes around the page cache. It fails on a file system that cannot,
// and for a run that ends with the object's short last block.
func (e *entry) writeDirect(pieces [][]byte, off, n int64) error {
	if n%blockBytes != 0 {
		return unix.EINVAL
	}
	file, err := os.OpenFile(fmt.Sprintf("/proc/self/fd/%d", e.file.Fd()), os.O_WRONLY|unix.O_DIRECT, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	written, err := unix.Pwritev(int(file.Fd()), pieces, off)
	if err == nil && int64(written) < n {
		return io.ErrShortWrite
	}
	return err
}
