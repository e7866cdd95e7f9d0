// Package staging keeps tensors on GPUs for the daemon's socket.
//
// Package accel manages copies, but knows only their bytes. This package records
// which tensors each copy holds, so that a request for some of them can use it.
package staging

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ndfs/accel"
	"ndfs/internal/packing"
	"ndfs/internal/tree"
	"ndfs/internal/wire"
)

const progressInterval = 100 * time.Millisecond

// This does not compile if a chunk of a packing is too large for accel.
const _ = uint(accel.MaxPutBytes - packing.ChunkBytes)

// Stager implements control.Stager. The path of each request must be clean.
type Stager struct {
	copies *accel.Stager

	// mu guards layouts, and the count of requests in each. It is taken before
	// the lock inside copies, and so never in a function that copies calls.
	mu      sync.Mutex
	layouts map[accel.ID]*layout
}

// New returns a stager, which loads no driver until the first request.
func New(options accel.Options) *Stager {
	return &Stager{copies: accel.NewStager(options), layouts: make(map[accel.ID]*layout)}
}

// Close ends the CUDA helper. Memory that jobs have mapped stays valid.
func (s *Stager) Close() { s.copies.Close() }

// Staged lists the copies on all GPUs, oldest first.
func (s *Stager) Staged() []wire.Staged { return s.describe(s.copies.Copies()) }

// Attach leases a copy that has the tensors, and makes one if there is none.
func (s *Stager) Attach(ctx context.Context, r wire.Request, selection *tree.Selection) (*wire.Listing, *os.File, func(), error) {
	want, err := planCopy(r, selection)
	if err != nil {
		return nil, nil, nil, err
	}
	lease, l, err := s.leaseExisting(ctx, want)
	if lease == nil && err == nil {
		l = want.layout
		lease, err = s.upload(ctx, want, want.feed)
	}
	if err != nil {
		return nil, nil, nil, err
	}
	want.Bytes = lease.Bytes()
	for i, t := range selection.Tensors {
		want.Tensors[i].At = l.offsets[t.Identity]
	}
	return &want.Listing, lease.File(), lease.Release, nil
}

// leaseExisting leases a copy that has all the wanted tensors, and perhaps more.
// It returns nil if there is none.
func (s *Stager) leaseExisting(ctx context.Context, want plannedCopy) (*accel.Lease, *layout, error) {
	layouts := s.currentLayouts()
	for _, existing := range s.copies.Copies() {
		if l := layouts[existing.ID]; existing.Device == want.id.Device && l != nil && l.covers(want.layout) {
			if lease, err := s.copies.Attach(ctx, existing.ID); lease != nil || err != nil {
				return lease, l, err
			}
		}
	}
	return nil, nil, nil
}

// upload leases exactly the copy that is wanted, and makes it if need be.
func (s *Stager) upload(ctx context.Context, want plannedCopy, feed accel.Feed) (*accel.Lease, error) {
	defer s.registerLayout(want)()
	wasHeld := s.freeOtherVersions(want)
	lease, err := s.copies.Stage(ctx, want.id, want.Size(), feed)
	if err == nil && wasHeld {
		lease.Hold()
	}
	return lease, err
}

// freeOtherVersions frees the copies of a file's other versions, which no request
// can get again. It frees a held copy only if the wanted one has the same path and
// all its tensors, and then reports that the new copy must be held too.
func (s *Stager) freeOtherVersions(want plannedCopy) (wasHeld bool) {
	layouts := s.currentLayouts()
	freed := s.copies.Unstage(func(old accel.Copy) bool {
		l := layouts[old.ID]
		if l == nil || old.Device != want.id.Device || l.url == "" || l.url != want.layout.url || l.version == want.layout.version {
			return false
		}
		return !old.Held || old.Name == want.id.Name && !want.layout.chosenByName
	})
	return slices.ContainsFunc(freed, func(old accel.Copy) bool { return old.Held })
}

// Stage makes a copy and holds it. The lease is released before Stage returns, so
// that a status right after the command counts no job.
func (s *Stager) Stage(ctx context.Context, r wire.Request, selection *tree.Selection, progress func(wire.Progress) error) (wire.Staged, error) {
	want, err := planCopy(r, selection)
	if err != nil {
		return wire.Staged{}, err
	}
	lease, err := s.upload(ctx, want, want.reportingFeed(progress, false))
	if err != nil {
		return wire.Staged{}, err
	}
	defer lease.Release()
	if r.Verify {
		if err := lease.Verify(ctx, want.reportingFeed(progress, true)); err != nil {
			return wire.Staged{}, err
		}
	}
	lease.Hold()
	return wire.Staged{Path: want.id.Name, Device: want.id.Device.String(), Tensors: len(want.Tensors), Bytes: lease.Bytes(), Held: true, Ready: true}, nil
}

// feed is an accel.Feed.
func (p plannedCopy) feed(ctx context.Context, put func([]accel.Range) error) error {
	return p.Feed(ctx, func(ranges []packing.Range) error {
		converted := make([]accel.Range, len(ranges))
		for i, r := range ranges {
			converted[i] = accel.Range(r)
		}
		return put(converted)
	})
}

// reportingFeed calls progress on another goroutine. If it did not, a command that
// is stopped with Ctrl-Z would block the jobs that wait for the same upload.
func (p plannedCopy) reportingFeed(progress func(wire.Progress) error, verifying bool) accel.Feed {
	return func(ctx context.Context, put func([]accel.Range) error) error {
		var done atomic.Int64
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			for ctx.Err() == nil && progress(wire.Progress{Verifying: verifying, Done: done.Load(), Total: p.Size()}) == nil {
				time.Sleep(progressInterval)
			}
		}()
		return p.feed(ctx, func(ranges []accel.Range) error {
			last := ranges[len(ranges)-1]
			defer done.Add(last.At + last.Length - ranges[0].At)
			return put(ranges)
		})
	}
}

// Unstage frees the copies at or beneath a path, on one device or on all.
func (s *Stager) Unstage(r wire.Request) ([]wire.Staged, error) {
	device, err := deviceOf(r)
	if err != nil && r.Device != "" {
		return nil, err
	}
	name := string(r.Path)
	return s.describe(s.copies.Unstage(func(existing accel.Copy) bool {
		beneath := name == "." || strings.HasPrefix(existing.Name+"/", name+"/")
		return beneath && (r.Device == "" || existing.Device == device)
	})), nil
}

func deviceOf(r wire.Request) (device accel.UUID, err error) {
	if r.Device == "" {
		return device, errors.New("the request names no device")
	}
	err = device.UnmarshalText([]byte(r.Device))
	return device, err
}

func (s *Stager) describe(all []accel.Copy) []wire.Staged {
	layouts := s.currentLayouts()
	described := make([]wire.Staged, len(all))
	for i, one := range all {
		described[i] = wire.Staged{Path: one.Name, Device: one.Device.String(), Bytes: one.Bytes, Jobs: one.Leases, Held: one.Held, Ready: one.Ready}
		if l := layouts[one.ID]; l != nil {
			described[i].Tensors = l.tensors
		}
	}
	return described
}
