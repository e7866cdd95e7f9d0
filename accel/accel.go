// Package accel keeps copies of bytes in GPU memory, for other processes to map.
//
// A copy is one CUDA allocation, held as a file descriptor that can be passed
// over a Unix socket and imported with cuMemImportFromShareableHandle. Only a
// child process loads the driver, when it is first needed, so a fault there
// costs the uploads under way and nothing else. Memory cannot be taken back
// from a process that maps it, so a copy counts against the budget until its
// last lease is released.
package accel

import (
	"context"
	"encoding/hex"
	"fmt"
	"os"
	"strings"

	"ndfs/accel/internal/cuda"
	"ndfs/accel/internal/helper"
	"ndfs/internal/fdconn"
)

// UUID names a GPU in every process, whatever CUDA_VISIBLE_DEVICES makes of its number.
type UUID [16]byte

// String returns the form that nvidia-smi prints.
func (u UUID) String() string {
	return fmt.Sprintf("GPU-%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}

// MarshalText implements encoding.TextMarshaler.
func (u UUID) MarshalText() ([]byte, error) { return []byte(u.String()), nil }

// UnmarshalText reads what String returns, or the 32 digits alone.
func (u *UUID) UnmarshalText(text []byte) error {
	decoded, err := hex.DecodeString(strings.ReplaceAll(strings.TrimPrefix(string(text), "GPU-"), "-", ""))
	if err != nil || len(decoded) != len(u) {
		return fmt.Errorf("%q is not the UUID of a GPU", text)
	}
	*u = UUID(decoded)
	return nil
}

// Device describes a GPU.
type Device struct {
	UUID   UUID
	Name   string
	Memory int64
	// Unusable says why nothing can be staged on it, or is nil.
	Unusable error
}

// Probe returns the driver's CUDA version and the GPUs, cuda:0 first, or why
// there are none. It loads the driver into the calling process, so it is for
// commands and not for a daemon.
func Probe() (version string, devices []Device, err error) {
	version, found, err := cuda.Probe()
	for _, d := range found {
		devices = append(devices, Device{d.UUID, d.Name, d.Memory, d.Unusable})
	}
	return version, devices, err
}

// RunHelper is the main function of the child process. See Options.HelperArgs.
func RunHelper() error { return helper.Serve() }

// Limits on the ranges of one put: from the start of the first to the end of
// the last, and how many different files they name.
const (
	MaxPutBytes = helper.ChunkBytes
	MaxPutFiles = fdconn.MaxFiles
)

// Range says that Length bytes at Offset in File belong At a place in a copy.
type Range struct {
	File               *os.File
	Offset, Length, At int64
}

// Feed passes the bytes of a copy to put; whatever it leaves out is zero. The
// ranges of one call ascend, and no other call's lie between them. Put returns
// once it has read the files, which is before the bytes reach the device, and
// many calls at once keep the bus busy. Only if Feed returns nil is the copy used.
type Feed func(ctx context.Context, put func([]Range) error) error
