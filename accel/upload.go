package accel

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"ndfs/accel/internal/helper"
)

// upload returns new device memory that feed has filled.
func (s *Stager) upload(ctx context.Context, process *helper.Process, e *entry, feed Feed) (*os.File, error) {
	allocate := helper.Request{Op: helper.Allocate, Device: e.Device, Size: e.Bytes}
	reply, _, err := process.Call(allocate)
	for reply.Full && s.evictForSpace(e.Device, max(e.Bytes-reply.Available, 1)) {
		reply, _, err = process.Call(allocate)
	}
	if reply.Full {
		return nil, fmt.Errorf("it needs %s of device memory, but the device has %s free: %w",
			bytesText(e.Bytes), bytesText(reply.Available), err)
	}
	if err != nil {
		return nil, err
	}
	t := &transfer{process: process, number: reply.Transfer}
	if err := t.run(ctx, helper.Write, feed); err != nil {
		_, _ = t.end(helper.Drop) // the first error is the cause
		return nil, err
	}
	return t.end(helper.Export)
}

// transfer is device memory that the helper has mapped.
type transfer struct {
	process *helper.Process
	number  int
	differs atomic.Bool
}

// run calls feed, and asks the helper to write or compare each of its ranges.
func (t *transfer) run(ctx context.Context, op helper.Op, feed Feed) error {
	return feed(ctx, func(ranges []Range) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		request := helper.Request{Op: op, Transfer: t.number}
		var files []*os.File
		for _, r := range ranges {
			file := slices.Index(files, r.File)
			if file < 0 {
				file, files = len(files), append(files, r.File)
			}
			request.Ranges = append(request.Ranges, helper.Range{File: file, Offset: r.Offset, Length: r.Length, At: r.At})
		}
		if len(files) > MaxPutFiles {
			return fmt.Errorf("ranges of %d files in one put, and at most %d are allowed", len(files), MaxPutFiles)
		}
		reply, _, err := t.process.Call(request, files...)
		if reply.Differs {
			t.differs.Store(true)
		}
		return err
	})
}

func (t *transfer) end(op helper.Op) (*os.File, error) {
	_, file, err := t.process.Call(helper.Request{Op: op, Transfer: t.number})
	return file, err
}
