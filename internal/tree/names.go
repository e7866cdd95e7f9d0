package tree

import (
	"fmt"
	"slices"
	"strings"

	"ndfs/format"
	"ndfs/internal/errkind"
	"ndfs/internal/glob"
)

// python/ndfs/_names.py follows the same rules as this file, for a client that has only
// index.json to go by.

// picked is a view that a name chose. A pattern leaves out what it cannot give, as the
// whole container does, while an exact name insists on it.
type picked struct {
	tensorView
	byPattern bool
}

// pick returns the views that names choose, and the skipped entries that their patterns
// match. A pattern adds no view that another name has chosen.
func (t *tensors) pick(names []string) (views []picked, skipped []format.Skipped, err error) {
	for _, name := range names {
		more, lost, err := t.pickOne(name)
		if err != nil {
			return nil, nil, err
		}
		views = append(views, more...)
		skipped = append(skipped, slices.DeleteFunc(lost, func(s format.Skipped) bool { return slices.Contains(skipped, s) })...)
	}
	taken := make(map[string]bool)
	for _, v := range views {
		if !v.byPattern {
			taken[t.spec(v.tensorView)] = true
		}
	}
	return slices.DeleteFunc(views, func(v picked) bool {
		spec := t.spec(v.tensorView)
		repeated := v.byPattern && taken[spec]
		taken[spec] = true
		return repeated
	}), skipped, nil
}

// spec returns a view in the form STEM[@OP]….
func (t *tensors) spec(v tensorView) string {
	if v.ops == "" {
		return t.stems.inOrder[v.position]
	}
	return t.stems.inOrder[v.position] + "@" + v.ops
}

// pickOne takes a name for a stem, else for a stored name, else for a pattern. Each may be
// followed by operations, and by the ending of the tensor's file.
func (t *tensors) pickOne(name string) ([]picked, []format.Skipped, error) {
	start, _, _ := strings.Cut(name, "@")
	bare := strings.TrimSuffix(name, listedEnding)
	starts, ops := []string{start, bare}, ""
	if start != name {
		starts, ops = starts[:1], bare[len(start):]
	}
	var specs []string
	for _, start := range starts {
		specs = append(specs, start+ops, escape(start)+ops)
	}
	for _, spec := range append(specs, escape(name)) {
		stem, _, _ := strings.Cut(spec, "@")
		if _, ok := t.stems.positions[stem]; ok {
			found, err := t.find(spec, name)
			return []picked{{found, false}}, nil, err
		}
	}
	if !strings.ContainsAny(start, "*?[") || slices.ContainsFunc(t.index.Skipped, func(s format.Skipped) bool { return s.Name == start }) {
		_, err := t.find(name, name) // which says what may have been meant
		return nil, nil, err
	}
	for _, pattern := range starts {
		if views, skipped, err := t.match(pattern, ops); len(views)+len(skipped) > 0 || err != nil {
			return views, skipped, err
		}
	}
	return nil, nil, notFound(fmt.Sprintf("%s: no tensor matches %q (`ndfs ls` of the container lists its tensors)", t.container.URL(), start))
}

// match applies ops, which is empty or starts with "@", to each tensor whose stored name or
// stem matches a pattern.
func (t *tensors) match(pattern, ops string) (views []picked, skipped []format.Skipped, err error) {
	matcher, err := glob.Compile(pattern)
	if err != nil {
		return nil, nil, errkind.Invalidf("%w", err)
	}
	for position, stem := range t.stems.inOrder {
		if matcher.MatchString(t.index.Tensors[position].Name) || matcher.MatchString(stem) {
			found, err := t.find(stem+ops, stem+ops)
			if err != nil {
				return nil, nil, err
			}
			views = append(views, picked{found, true})
		}
	}
	for _, entry := range t.index.Skipped {
		if matcher.MatchString(entry.Name) {
			skipped = append(skipped, entry)
		}
	}
	return views, skipped, nil
}
