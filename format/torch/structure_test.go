package torch_test

import (
	"strings"
	"testing"

	"ndfs/format/torch"
	"ndfs/internal/testkit/formattest"
)

// The values of sound files are judged by PyTorch, in python/tests/test_nested.py.
func TestTheStructureOfOddPickles(t *testing.T) {
	for name, tc := range map[string]struct{ value, want string }{
		"names that collide":       {dict("a.b", element(0), "a", dict("b", element(1))), `["dict","a.b",["tensor",0],"a",["dict","b",["tensor",1]]]`},
		"a string of Python 2":     {dict("s", text("\xe9"), "w", vector), `"s",["text","6Q=="],"w",["tensor",0]`},
		"a list as a key":          {"}]" + vector + "s", `class 0\u003e",["tensor",0]`},
		"an object over the limit": {dict("o", call("m", "C", doubling("N", 100)), "w", vector), `repeats its values so often that they cannot be listed: over a limit"],"w",["tensor",0]]`},
		"a damaged object":         {dict("o", call("m", "C", call("collections", "OrderedDict", tuple("N"))), "w", vector), `["missing","an instance of m.C: expected a key`},
	} {
		got := string(formattest.Parse(t, torch.Parse, legacy(tc.value)).Structure)
		if !strings.HasPrefix(got, `{"version":1,"value":`) || !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %.300s; want %s", name, got, tc.want)
		}
	}
}
