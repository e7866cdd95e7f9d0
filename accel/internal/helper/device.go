//go:build cgo

package helper

import (
	"errors"
	"sync"

	"ndfs/accel/internal/cuda"
)

// ringBuffers is large enough that many threads can fill buffers while others are
// being copied to the device. One thread cannot keep the bus busy.
const ringBuffers = 16

// device is a GPU and its ring of pinned buffers.
type device struct {
	cuda.Device
	// opening is held while the context is made, which can take a second. Only those
	// who need this device wait for it.
	opening sync.Mutex
	// context is nil until open has succeeded, and does not change afterwards.
	context *cuda.Context
	// ring holds the buffers that are not being filled, the least recently used
	// first. A buffer is nil until it is first needed.
	ring chan *cuda.Buffer
}

// findDevices returns the GPUs that this process can see, with no context yet.
func findDevices() (map[[16]byte]*device, error) {
	_, visible, err := cuda.Probe()
	devices := make(map[[16]byte]*device)
	for _, found := range visible {
		d := &device{Device: found, ring: make(chan *cuda.Buffer, ringBuffers)}
		for range ringBuffers {
			d.ring <- nil
		}
		devices[found.UUID] = d
	}
	return devices, err
}

// open makes the context on first use. It tries again after a failure, since the
// device may only have been full.
func (d *device) open() (err error) {
	d.opening.Lock()
	defer d.opening.Unlock()
	if d.context == nil {
		d.context, err = d.Open()
	}
	return err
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
	if d.context == nil {
		return nil
	}
	var problems []error
	for range ringBuffers {
		if buffer := <-d.ring; buffer != nil {
			problems = append(problems, buffer.Close())
		}
	}
	return errors.Join(append(problems, d.context.Close())...)
}
