package staging

import (
	"crypto/sha256"
	"fmt"
	"maps"

	"ndfs/accel"
	"ndfs/internal/packing"
	"ndfs/internal/tree"
	"ndfs/internal/wire"
)

// layout says which tensors a copy holds, and where. Only requests ever changes.
type layout struct {
	url, version string
	// chosenByName is false if the copy holds all the tensors of its path.
	chosenByName bool
	tensors      int
	offsets      map[string]int64 // by tree.Selected.Identity
	// requests counts the uploads that are under way or about to start. While
	// there is one, the layout is kept although its copy may not exist yet.
	requests int
}

// covers reports whether l has every tensor of other.
func (l *layout) covers(other *layout) bool {
	if l.url != other.url || l.version != other.version {
		return false
	}
	for identity := range other.offsets {
		if _, ok := l.offsets[identity]; !ok {
			return false
		}
	}
	return true
}

// plannedCopy is the copy that a request would make.
type plannedCopy struct {
	*packing.Plan
	id     accel.ID
	layout *layout
}

func planCopy(r wire.Request, selection *tree.Selection) (plannedCopy, error) {
	device, err := deviceOf(r)
	if err != nil {
		return plannedCopy{}, err
	}
	plan := packing.NewPlan(selection)
	if err := plan.Pack(); err != nil {
		return plannedCopy{}, err
	}
	l := &layout{
		url: selection.URL, version: selection.Version, chosenByName: r.Names != nil,
		tensors: len(plan.Tensors), offsets: make(map[string]int64),
	}
	content := sha256.New()
	fmt.Fprintf(content, "%q%q", l.url, l.version)
	for i, t := range selection.Tensors {
		if plan.Tensors[i].SameAs == nil {
			l.offsets[t.Identity] = plan.Tensors[i].At
			fmt.Fprintf(content, "%q", t.Identity)
		}
	}
	return plannedCopy{plan, accel.ID{Name: string(r.Path), Content: string(content.Sum(nil)), Device: device}, l}, nil
}

// registerLayout records a layout before its upload. The caller runs finish after
// the upload, which drops the layouts of all copies that no longer exist.
func (s *Stager) registerLayout(want plannedCopy) (finish func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.layouts[want.id] == nil {
		s.layouts[want.id] = want.layout
	}
	l := s.layouts[want.id]
	l.requests++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		l.requests--
		exists := make(map[accel.ID]bool)
		for _, existing := range s.copies.Copies() {
			exists[existing.ID] = true
		}
		maps.DeleteFunc(s.layouts, func(id accel.ID, l *layout) bool { return l.requests == 0 && !exists[id] })
	}
}

func (s *Stager) currentLayouts() map[accel.ID]*layout {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.layouts)
}
