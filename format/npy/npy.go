// Package npy locates the array inside a NumPy .npy file of version 1 to 3.
//
// Only the header is read, so indexing a remote file costs the same whatever
// the array's size. Arrays of objects, dates and records are refused: they have
// no tensor to serve.
package npy

import (
	"bytes"
	"fmt"
	"io"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/npyheader"
)

// Match reports whether a file that starts with head is an npy file.
func Match(head []byte) bool { return bytes.HasPrefix(head, []byte(npyheader.Magic)) }

// Parse returns a container of one tensor, named format.LoneName.
func Parse(file io.ReaderAt, size int64) (*format.Container, error) {
	header, err := npyheader.Read(io.NewSectionReader(file, 0, size), size)
	if err != nil {
		return nil, err
	}
	tensor, err := header.Tensor(format.LoneName)
	if err != nil {
		return nil, err
	}
	container := &format.Container{Format: "npy", Tensors: []format.Tensor{tensor}}
	switch extra := size - tensor.Data.Offset - tensor.Data.Length; {
	case extra < 0:
		return nil, bounds.CutInTensor(tensor.Name, -extra)
	case extra > 0:
		// numpy.load reads only the first array too.
		next := make([]byte, min(extra, int64(len(npyheader.Magic))))
		if err := bounds.ReadAt(file, next, size-extra); err != nil {
			return nil, err
		}
		reason := fmt.Sprintf("%d bytes follow the first array", extra)
		if Match(next) {
			reason += ", and hold further arrays from numpy.save; save each to a file of its own, or all with one numpy.savez"
		}
		container.Skipped = []format.Skipped{{Name: "(rest of the file)", Reason: reason}}
	}
	return container, nil
}
