// Package cuda binds the part of the CUDA driver API that staging needs.
//
// The driver is loaded with dlopen on first use, so the binary builds without the
// toolkit and runs without a GPU. In a build without cgo, the only function is
// Probe, which returns an error.
package cuda

// Device describes one GPU that this process can see.
type Device struct {
	UUID   [16]byte
	Name   string
	Memory int64
	// Unusable says why tensors cannot be staged on it, or is nil.
	Unusable error

	handle int32
}
