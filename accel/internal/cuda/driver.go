package cuda

// #cgo LDFLAGS: -ldl
// #include "loader.h"
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"
)

// Error is a driver call that failed.
type Error struct {
	call   string
	result C.CUresult
}

func (e *Error) Error() string {
	name := "an unknown error"
	if text := (*C.char)(nil); C.call_cuGetErrorName(e.result, &text) == 0 {
		name = C.GoString(text)
	}
	return fmt.Sprintf("%s: %s (%d)", e.call, name, e.result)
}

// OutOfMemory reports whether the call failed only for lack of memory. After any
// other error, the driver may be unusable until the process exits.
func (e *Error) OutOfMemory() bool { return e.result == C.CUDA_ERROR_OUT_OF_MEMORY }

func check(call string, result C.CUresult) error {
	if result == 0 {
		return nil
	}
	return &Error{call, result}
}

var initialise = sync.OnceValue(func() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if problem := C.load_driver(); problem != nil {
		return fmt.Errorf("no usable NVIDIA driver (CUDA 11.4 or later): %s", C.GoString(problem))
	}
	result := C.call_cuInit(0)
	if result == C.CUDA_ERROR_NO_DEVICE || result == C.CUDA_ERROR_STUB_LIBRARY {
		return fmt.Errorf("no GPU is visible: %w", check("cuInit", result))
	}
	return check("cuInit", result)
})

// Probe returns the CUDA version of the driver, and the devices in the order of
// their numbers in this process. It makes no context.
func Probe() (version string, devices []Device, err error) {
	if err := initialise(); err != nil {
		return "", nil, err
	}
	var number, count C.int
	err = errors.Join(
		check("cuDriverGetVersion", C.call_cuDriverGetVersion(&number)),
		check("cuDeviceGetCount", C.call_cuDeviceGetCount(&count)))
	if err != nil {
		return "", nil, err
	}
	devices = make([]Device, count)
	for ordinal := range count {
		if devices[ordinal], err = describe(ordinal); err != nil {
			return "", nil, err
		}
	}
	return fmt.Sprintf("%d.%d", number/1000, number%1000/10), devices, nil
}

func describe(ordinal C.int) (Device, error) {
	var handle C.CUdevice
	if err := check("cuDeviceGet", C.call_cuDeviceGet(&handle, ordinal)); err != nil {
		return Device{}, err
	}
	var (
		uuid                C.CUuuid
		name                [256]C.char
		memory              C.size_t
		mode, maps, exports C.int
	)
	attribute := func(value *C.int, which C.CUdevice_attribute) error {
		return check("cuDeviceGetAttribute", C.call_cuDeviceGetAttribute(value, which, handle))
	}
	err := errors.Join(
		check("cuDeviceGetUuid", C.call_cuDeviceGetUuid(&uuid, handle)),
		check("cuDeviceGetName", C.call_cuDeviceGetName(&name[0], C.int(len(name)-1), handle)),
		check("cuDeviceTotalMem", C.call_cuDeviceTotalMem(&memory, handle)),
		attribute(&mode, C.CU_DEVICE_ATTRIBUTE_COMPUTE_MODE),
		attribute(&maps, C.CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED),
		attribute(&exports, C.CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED))
	device := Device{
		UUID: *(*[16]byte)(unsafe.Pointer(&uuid)), Name: C.GoString(&name[0]), Memory: int64(memory), handle: int32(handle),
	}
	switch {
	case maps == 0 || exports == 0:
		device.Unusable = errors.New("it cannot share memory between processes through a descriptor")
	case mode != C.CU_COMPUTEMODE_DEFAULT:
		device.Unusable = errors.New("its compute mode admits one process at most, and sharing needs the mode DEFAULT")
	}
	return device, err
}
