package accel_test

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"ndfs/accel"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/fakecuda"
)

func (r *rig) awaitNoHelper() {
	r.t.Helper()
	for pid := range r.machine.Processes() {
		testkit.Eventually(r.t, "the helper to exit", func() bool { return syscall.Kill(pid, 0) != nil })
	}
	r.machine.CheckNoLeaks()
}

func TestAnIdleHelperEndsAndItsCopiesStay(t *testing.T) {
	const idle = 10 * time.Millisecond
	r := newRig(t, accel.Options{IdleTimeout: idle})
	r.stage("earlier", 1).Release()
	// A slow source is no idleness, whatever the timer of the earlier upload says.
	feed := feedOf(t, []byte("w"), 1)
	lease, err := r.Stage(t.Context(), accel.ID{Name: "w", Device: first}, 1, func(ctx context.Context, put func([]accel.Range) error) error {
		time.Sleep(10 * idle)
		return feed(ctx, put)
	})
	testkit.Must(t, err)
	r.awaitNoHelper()
	checkContent(t, lease, []byte("w"))
	testkit.Must(t, lease.Verify(t.Context(), feed))
	r.awaitNoHelper()
	lease.Release()
	r.Unstage(func(accel.Copy) bool { return true })
	if n := r.machine.InUse(); n != 0 {
		t.Errorf("%d bytes stay on the device", n)
	}
}

func TestARefusedRequestMakesNoContext(t *testing.T) {
	r := newRig(t, accel.Options{Budget: granule})
	_, err := r.try("huge", 2)
	expectError(t, err, "budget")
	r.machine.CheckNoLeaks()
}

func TestOpeningOneDeviceDelaysNoOther(t *testing.T) {
	const opening = "cuDevicePrimaryCtxRetain"
	r := newRig(t, accel.Options{})
	resume := r.machine.Stall(opening)
	feed, slow := feedOf(t, []byte("w"), 1), make(chan error)
	go func() {
		lease, err := r.Stage(t.Context(), accel.ID{Name: "slow", Device: second}, 1, feed)
		if err == nil {
			lease.Release()
		}
		slow <- err
	}()
	testkit.Eventually(t, "the second device to be opened", func() bool { return !r.machine.Pending(opening) })
	r.stage("w", 1)
	resume()
	testkit.Must(t, <-slow)
}

func TestADeviceTooFullForAContext(t *testing.T) {
	r := newRig(t, accel.Options{IdleTimeout: time.Millisecond}, fmt.Sprint("FAKECUDA_MEMORY=", 4*granule))
	r.machine.Fail("cuDevicePrimaryCtxRetain", fakecuda.OutOfMemory, 0)
	_, err := r.try("w", 1)
	expectError(t, err, "needs 2.0 MiB", "CUDA_ERROR_OUT_OF_MEMORY")
	r.stage("idle", 1).Release()
	r.awaitNoHelper()
	r.machine.Fail("cuDevicePrimaryCtxRetain", fakecuda.OutOfMemory, 0)
	r.stage("w", 1)
	r.expectCopies("w")
}
