// Package accel keeps copies of bytes in GPU memory, for other processes to map.
//
// A copy is one CUDA allocation, held as a file descriptor. The descriptor can be
// passed over a Unix socket and imported with cuMemImportFromShareableHandle.
//
// The driver is loaded only in a child process, which runs only around uploads.
// A crash in the driver therefore fails only the uploads in progress.
//
// Memory cannot be taken back from a process that maps it, so a copy counts
// against the budget until its last lease is released.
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

// UUID identifies a GPU. Unlike a device number, it is the same in every process,
// whatever CUDA_VISIBLE_DEVICES is.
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

// Probe returns the driver's CUDA version and the GPUs, starting with cuda:0. It
// loads the driver into the calling process, so a long-running daemon should not
// call it.
func Probe() (version string, devices []Device, err error) {
	version, found, err := cuda.Probe()
	for _, d := range found {
		devices = append(devices, Device{d.UUID, d.Name, d.Memory, d.Unusable})
	}
	return version, devices, err
}

// RunHelper is the main function of the child process. See Options.HelperArgs.
func RunHelper() error { return helper.Serve() }

// Limits on one call of a Feed's put function. MaxPutBytes limits the distance in
// the copy from the start of the first range to the end of the last. MaxPutFiles
// limits how many different files the ranges name.
const (
	MaxPutBytes = helper.ChunkBytes
	MaxPutFiles = fdconn.MaxFiles
)

// Range says that Length bytes at Offset in File go to offset At in a copy.
type Range struct {
	File               *os.File
	Offset, Length, At int64
}

// Feed supplies the bytes of a copy by calling put. Bytes that it does not supply
// are zero. The copy is used only if Feed returns nil.
//
// The ranges of one call must be in ascending order of At, and no range of another
// call may lie between them. put returns once it has read the files, which the
// Feed may then close. The bytes reach the device later. Call put from many
// goroutines at once to keep the bus busy.
type Feed func(ctx context.Context, put func([]Range) error) error
