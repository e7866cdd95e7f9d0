package glob

import "slices"

// Filter chooses names by patterns that include them and patterns that exclude them.
type Filter struct {
	// Unused has the patterns that match none of the names that the filter was made for.
	Unused           []string
	include, exclude []func(string) bool
}

// NewFilter returns a filter for some names. A pattern that is one of them means just that name.
func NewFilter(include, exclude, names []string) (*Filter, error) {
	f := new(Filter)
	for i, pattern := range slices.Concat(include, exclude) {
		matches := func(name string) bool { return name == pattern }
		if !slices.Contains(names, pattern) {
			compiled, err := Compile(pattern)
			if err != nil {
				return nil, err
			}
			if matches = compiled.MatchString; !slices.ContainsFunc(names, matches) {
				f.Unused = append(f.Unused, pattern)
			}
		}
		if i < len(include) {
			f.include = append(f.include, matches)
		} else {
			f.exclude = append(f.exclude, matches)
		}
	}
	return f, nil
}

// Keeps reports whether a name is included, as all are by default, and not excluded.
func (f *Filter) Keeps(name string) bool { return f.includes(name) && !anyMatches(f.exclude, name) }

// KeepsEntry is Keeps for an entry that may stand for all that lies beneath it.
func (f *Filter) KeepsEntry(name string) bool {
	return (f.includes(name) || f.includes(name+".*")) && !anyMatches(f.exclude, name)
}

func (f *Filter) includes(name string) bool {
	return len(f.include) == 0 || anyMatches(f.include, name)
}

func anyMatches(patterns []func(string) bool, name string) bool {
	return slices.ContainsFunc(patterns, func(matches func(string) bool) bool { return matches(name) })
}
