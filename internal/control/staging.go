package control

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ndfs/accel"
	"ndfs/internal/tree"
)

const progressInterval = 100 * time.Millisecond

// layout says which tensors a copy holds, and where.
type layout struct {
	url, version string
	// named is true if they were chosen by name, and are not simply all of a path.
	named   bool
	tensors int
	places  map[string]int64 // by identity
	// requests counts those that may be about to make the copy.
	requests int
}

func (l *layout) covers(other *layout) bool {
	if l.url != other.url || l.version != other.version {
		return false
	}
	for identity := range other.places {
		if _, ok := l.places[identity]; !ok {
			return false
		}
	}
	return true
}

// wanted is the copy that a request would make.
type wanted struct {
	*plan
	id     accel.ID
	layout *layout
}

func newWanted(name string, session *session, selection *tree.Selection) (wanted, error) {
	p := newPlan(selection)
	if err := p.pack(); err != nil {
		return wanted{}, err
	}
	l := &layout{
		url: selection.URL, version: selection.Version, named: session.Names != nil,
		tensors: len(p.Tensors), places: make(map[string]int64),
	}
	content := sha256.New()
	fmt.Fprintf(content, "%q%q", l.url, l.version)
	for i, t := range selection.Tensors {
		if p.Tensors[i].SameAs == nil {
			l.places[t.Identity] = p.Tensors[i].At
			fmt.Fprintf(content, "%q", t.Identity)
		}
	}
	return wanted{p, accel.ID{Name: name, Content: string(content.Sum(nil)), Device: *session.Device}, l}, nil
}

// copies is the stager, which knows only bytes, and the layout of each of its copies.
type copies struct {
	stager *accel.Stager

	mu      sync.Mutex
	layouts map[accel.ID]*layout
}

func newCopies(options accel.Options) *copies {
	return &copies{stager: accel.NewStager(options), layouts: make(map[accel.ID]*layout)}
}

// attach sends a copy that has the tensors, staging one if there is none.
func (c *copies) attach(ctx context.Context, session *session, want wanted) error {
	lease, l, err := c.covering(ctx, want)
	if lease == nil && err == nil {
		l = want.layout
		lease, err = c.upload(ctx, want, want.checkedFeed)
	}
	if err != nil {
		return err
	}
	session.lease, want.Bytes = lease, lease.Bytes()
	for i, t := range want.selection.Tensors {
		want.Tensors[i].At = l.places[t.Identity]
	}
	return session.send(event{Listing: &want.listing}, lease.File())
}

// covering leases a copy that has all the tensors wanted, and perhaps more, or returns nil.
func (c *copies) covering(ctx context.Context, want wanted) (*accel.Lease, *layout, error) {
	layouts := c.snapshot()
	for _, existing := range c.stager.Copies() {
		if l := layouts[existing.ID]; existing.Device == want.id.Device && l != nil && l.covers(want.layout) {
			if lease, err := c.stager.Attach(ctx, existing.ID); lease != nil || err != nil {
				return lease, l, err
			}
		}
	}
	return nil, nil, nil
}

// upload leases exactly the copy that is wanted.
func (c *copies) upload(ctx context.Context, want wanted, feed accel.Feed) (*accel.Lease, error) {
	defer c.announce(want)()
	inherited := c.retireOtherVersions(want)
	lease, err := c.stager.Stage(ctx, want.id, want.size, feed)
	if err == nil && inherited {
		lease.Hold()
	}
	return lease, err
}

// announce records a layout, and returns the function that forgets those of copies that have gone.
func (c *copies) announce(want wanted) (tidy func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.layouts[want.id] == nil {
		c.layouts[want.id] = want.layout
	}
	l := c.layouts[want.id]
	l.requests++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		l.requests--
		exists := make(map[accel.ID]bool)
		for _, existing := range c.stager.Copies() {
			exists[existing.ID] = true
		}
		maps.DeleteFunc(c.layouts, func(id accel.ID, l *layout) bool { return l.requests == 0 && !exists[id] })
	}
}

func (c *copies) snapshot() map[accel.ID]*layout {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.layouts)
}

// retireOtherVersions frees copies that nobody can be given again. One that is
// held goes only for its successor, which is then to be held in its place.
func (c *copies) retireOtherVersions(want wanted) (held bool) {
	layouts := c.snapshot()
	retired := c.stager.Unstage(func(old accel.Copy) bool {
		l := layouts[old.ID]
		if l == nil || old.Device != want.id.Device || l.url == "" || l.url != want.layout.url || l.version == want.layout.version {
			return false
		}
		return !old.Held || old.Name == want.id.Name && !want.layout.named
	})
	return slices.ContainsFunc(retired, func(old accel.Copy) bool { return old.Held })
}

func (c *copies) stage(ctx context.Context, session *session, want wanted) error {
	lease, err := c.upload(ctx, want, want.reportingFeed(session, false))
	if err != nil {
		return err
	}
	defer lease.Release()
	if session.Verify {
		if err := lease.Verify(ctx, want.reportingFeed(session, true)); err != nil {
			return err
		}
	}
	lease.Hold()
	staged := Staged{Path: want.id.Name, Device: want.id.Device, Tensors: len(want.Tensors), Bytes: lease.Bytes(), Held: true, Ready: true}
	lease.Release() // before the command ends, so that a status after it counts no job
	return session.send(event{Done: true, Staged: []Staged{staged}})
}

// reportingFeed reports on the side, so that a stopped command holds up no job that awaits the upload.
func (p *plan) reportingFeed(session *session, verifying bool) accel.Feed {
	return func(ctx context.Context, put func([]accel.Range) error) error {
		var done atomic.Int64
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			for ctx.Err() == nil && session.send(event{Progress: &Progress{verifying, done.Load(), p.size}}) == nil {
				time.Sleep(progressInterval)
			}
		}()
		return p.checkedFeed(ctx, func(ranges []accel.Range) error {
			last := ranges[len(ranges)-1]
			defer done.Add(last.At + last.Length - ranges[0].At)
			return put(ranges)
		})
	}
}

func (c *copies) unstage(name string, device *accel.UUID) []Staged {
	return c.describe(c.stager.Unstage(func(existing accel.Copy) bool {
		beneath := name == "." || strings.HasPrefix(existing.Name+"/", name+"/")
		return beneath && (device == nil || existing.Device == *device)
	}))
}

func (c *copies) describe(all []accel.Copy) []Staged {
	layouts := c.snapshot()
	described := make([]Staged, len(all))
	for i, one := range all {
		described[i] = Staged{Path: one.Name, Device: one.Device, Bytes: one.Bytes, Jobs: one.Leases, Held: one.Held, Ready: one.Ready}
		if l := layouts[one.ID]; l != nil {
			described[i].Tensors = l.tensors
		}
	}
	return described
}
