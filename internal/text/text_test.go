package text

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

const hostile = "a\x1b[2J\n\x7f\u009b\u202e\U000e0001é漢\\"

func TestEscape(t *testing.T) {
	const want = `a\x1b[2J\n\x7f\u009b\u202e\U000e0001é漢\\xff`
	if got := Escape(hostile + "\xff"); got != want || Escape(got) != want {
		t.Errorf("got %s, and then %s; want %s", got, Escape(got), want)
	}
}

func TestEscapedJSONKeepsItsValue(t *testing.T) {
	encoded, _ := json.Marshal(hostile)
	escaped := string(EscapeJSON(append(encoded, '\n')))
	var decoded string
	if err := json.Unmarshal([]byte(escaped), &decoded); err != nil || decoded != hostile {
		t.Errorf("%s decodes to %q, %v", escaped, decoded, err)
	}
	if line, ok := strings.CutSuffix(escaped, "\n"); !ok || Escape(line) != line {
		t.Errorf("got %q", escaped)
	}
}

func TestOnlyJoinedErrorsMakeLines(t *testing.T) {
	named, plain := fmt.Errorf("a\nb: %w", errors.New("gone")), errors.New("full")
	for _, tc := range []struct {
		err  error
		want []string
	}{
		{named, []string{`a\nb: gone`}},
		{errors.Join(named), []string{`a\nb: gone`}},
		{errors.Join(named, errors.Join(plain, plain)), []string{`a\nb: gone`, "full", "full"}},
		{fmt.Errorf("c\nd: %w (so)", errors.Join(plain, named)), []string{`c\nd: full`, `a\nb: gone (so)`}},
		{fmt.Errorf("%w: %w", named, plain), []string{`a\nb: gone: full`}},
	} {
		if got := ErrorLines(tc.err); !slices.Equal(got, tc.want) {
			t.Errorf("got %q; want %q", got, tc.want)
		}
	}
}

func TestALongNameMovesOnlyItsRow(t *testing.T) {
	long := strings.Repeat("n", 30)
	rows, notes := [][]string{{"NAME", "SIZE"}, {"漢字漢", "1 B"}, {long, "2 B"}}, []string{"", "(a note that is long)"}
	for page, want := range map[Page][]string{
		{Width: 24}:               {"NAME    SIZE", "漢字漢  1 B (a note that is long)", long + "  2 B"},
		{Width: 24, Strict: true}: {"NAME    SIZE", "漢字漢  1 B", "  (a note that is long)", long[:24], "  " + long[24:], "        2 B"},
	} {
		if got := page.Table(rows, notes); !slices.Equal(got, want) {
			t.Errorf("%+v: got %q; want %q", page, got, want)
		}
	}
}
