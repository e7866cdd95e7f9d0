//go:build cgo

package helper

import (
	"errors"
	"fmt"

	"ndfs/accel/internal/cuda"
)

// ringBuffers is large enough that many threads can fill buffers while others are
// being copied to the device. One thread cannot keep the bus busy.
const ringBuffers = 16

// device is an open GPU and its ring of pinned buffers.
type device struct {
	context *cuda.Context
	memory  int64
	// ring holds the buffers that are not being filled, the least recently used
	// first. A buffer is nil until it is first needed.
	ring chan *cuda.Buffer
}

func openDevice(found cuda.Device) (*device, error) {
	if found.Unusable != nil {
		return nil, fmt.Errorf("%s: %w", found.Name, found.Unusable)
	}
	context, err := found.Open()
	if err != nil {
		return nil, err
	}
	d := &device{context: context, memory: found.Memory, ring: make(chan *cuda.Buffer, ringBuffers)}
	for range ringBuffers {
		d.ring <- nil
	}
	return d, nil
}

// withBuffer calls use with a buffer whose last copy to the device has finished.
// use may start another copy, but must not keep the buffer.
func (d *device) withBuffer(use func(*cuda.Buffer) error) (err error) {
	buffer := <-d.ring
	defer func() { d.ring <- buffer }()
	if buffer == nil {
		buffer, err = d.context.NewBuffer(ChunkBytes)
	} else {
		err = buffer.Wait()
	}
	if err != nil {
		return err
	}
	return use(buffer)
}

func (d *device) close() error {
	var problems []error
	for range ringBuffers {
		if buffer := <-d.ring; buffer != nil {
			problems = append(problems, buffer.Close())
		}
	}
	return errors.Join(append(problems, d.context.Close())...)
}
