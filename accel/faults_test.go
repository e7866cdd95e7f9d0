package accel_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"ndfs/accel"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/fakecuda"
)

func TestUnusableMachines(t *testing.T) {
	noDriver := t.TempDir()
	testkit.Must(t, os.WriteFile(filepath.Join(noDriver, "libcuda.so.1"), nil, 0o666))
	for setting, want := range map[string]string{
		"LD_LIBRARY_PATH=" + noDriver: "no usable NVIDIA driver",
		"FAKECUDA_DEVICES=0":          "no GPU is visible",
		"CUDA_VISIBLE_DEVICES=1":      "cannot see that device",
		"FAKECUDA_EXCLUSIVE=1":        "compute mode",
		"FAKECUDA_NO_EXPORT=1":        "cannot share memory",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := newRig(t, accel.Options{}, setting).try("w", 1)
			expectError(t, err, want)
		})
	}
}

func TestEveryFailedCallIsReportedAndLeaksNothing(t *testing.T) {
	for _, symbol := range strings.Fields(`cuInit cuDeviceGetUuid_v2 cuDevicePrimaryCtxRetain cuCtxSetCurrent
		cuMemGetAllocationGranularity cuStreamCreate cuMemCreate cuMemAddressReserve cuMemMap cuMemSetAccess
		cuMemsetD8Async cuMemHostAlloc cuEventCreate cuMemcpyHtoDAsync_v2 cuEventRecord cuStreamSynchronize
		cuMemExportToShareableHandle`) {
		t.Run(symbol, func(t *testing.T) {
			r := newRig(t, accel.Options{})
			r.machine.Fail(symbol, fakecuda.Unknown, 0)
			_, err := r.try("w", 1)
			expectError(t, err, strings.TrimSuffix(symbol, "_v2"), "CUDA_ERROR_UNKNOWN")
			r.expectCopies()
			r.stage("w", 1)
		})
	}
}

func TestANewHelperFollowsABrokenOne(t *testing.T) {
	for want, result := range map[string]int{
		"the CUDA helper ended":      fakecuda.Crash,
		"did not answer for 2s":      fakecuda.Hang,
		"CUDA_ERROR_ILLEGAL_ADDRESS": fakecuda.IllegalAddress,
	} {
		t.Run(want, func(t *testing.T) {
			options := accel.Options{}
			if result == fakecuda.Hang {
				options.Timeout = 2 * time.Second
			}
			r := newRig(t, options)
			r.killed = true
			earlier := r.stage("earlier", 1)
			r.machine.Fail("cuMemcpyHtoDAsync_v2", result, 0)
			_, err := r.try("w", 1)
			expectError(t, err, want)
			r.stage("w", 1)
			testkit.Must(t, earlier.Verify(t.Context(), feedOf(t, []byte("earlier"), 7)))
		})
	}
}

func TestHelperInheritsNoDescriptor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "like-dev-fuse")
	fd, err := syscall.Open(path, syscall.O_CREAT|syscall.O_RDWR, 0o666)
	testkit.Must(t, err)
	defer syscall.Close(fd)
	r := newRig(t, accel.Options{})
	r.stage("w", 1)
	var targets []string
	for pid := range r.machine.Processes() {
		links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, link := range links {
			target, _ := os.Readlink(link)
			targets = append(targets, target)
		}
	}
	if all := strings.Join(targets, " "); !strings.Contains(all, "socket:") || strings.Contains(all, path) {
		t.Errorf("the helper has open: %s", all)
	}
}

func TestUUIDText(t *testing.T) {
	const text = "GPU-fa000000-0000-0000-0000-000000000001"
	var parsed accel.UUID
	if err := parsed.UnmarshalText([]byte(text)); err != nil || parsed != second || second.String() != text {
		t.Errorf("parsed %v, %v", parsed, err)
	}
	expectError(t, parsed.UnmarshalText([]byte("GPU-fa")), "not the UUID")
}
