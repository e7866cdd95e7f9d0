package glob

import "testing"

// The answers are those of fnmatch.fnmatchcase.
func TestCompile(t *testing.T) {
	for _, tc := range []struct {
		pattern, name string
		want          bool
	}{
		{"*.weight", "dense/kernel.0.weight", true},
		{"*.weight", "fc.weight_g", false},
		{"fc.*", "FC.bias", false},
		{"a.b", "axb", false},
		{"a?c", "aéc", true},
		{"*", "two\nlines", true},
		{"h.[0-3].*", "h.2.w", true},
		{"h.[0-3].*", "h.12.w", false},
		{"h.[!0-3].*", "h.7.w", true},
		{"h.[!0-3].*", "h.1.w", false},
		{"[^a]", "^", true},
		{"[]]", "]", true},
		{"[!]]", "]", false},
		{"w[[]0]", "w[0]", true},
		{"w[0", "w[0", true},
		{"w[]", "w[]", true},
		{`a\*`, `a\b`, true},
		{"(0, 1)+", "(0, 1)+", true},
		{"", "w", false},
	} {
		if compiled, err := Compile(tc.pattern); err != nil || compiled.MatchString(tc.name) != tc.want {
			t.Errorf("%q on %q: %v; want %v", tc.pattern, tc.name, err, tc.want)
		}
	}
	if _, err := Compile("[9-0]"); err == nil {
		t.Error("a range that runs backwards was accepted")
	}
}
