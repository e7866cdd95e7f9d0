//go:build !cgo

package helper

import "ndfs/accel/internal/cuda"

// Serve fails, and says why.
func Serve() error {
	_, _, err := cuda.Probe()
	return err
}
