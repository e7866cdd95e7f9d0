package dcp

import (
	"strings"
	"testing"

	"ndfs/format"
	"ndfs/format/internal/pickle"
)

func TestPathsThatNoPlannerWrites(t *testing.T) {
	type path = []pickle.Value
	for _, tc := range []struct {
		names []string
		paths []path
		want  string
	}{
		{[]string{"a.b"}, []path{nil}, `["dict","a.b",["tensor",0]]`},
		{[]string{"a.b"}, []path{{"a", "c"}}, `["dict","a.b",["tensor",0]]`},
		{[]string{"0"}, []path{{int64(0)}}, `["dict","0",["tensor",0]]`},
		{[]string{"a.-1"}, []path{{"a", int64(-1)}}, `["dict","a.-1",["tensor",0]]`},
		{[]string{"a.2", "a.0"}, []path{{"a", int64(2)}, {"a", int64(0)}}, `["list",["tensor",1],null,["tensor",0]]`},
		{[]string{"a.9223372036854775807"}, []path{{"a", int64(1<<63 - 1)}}, `["dict",9223372036854775807,["tensor",0]]`},
		{[]string{"a", "a.b"}, []path{{"a"}, {"a", "b"}}, `"error":"the place of \"a.b\" clashes`},
		{[]string{"a.0", "a.b"}, []path{{"a", int64(0)}, {"a", "b"}}, `clashes`},
	} {
		c := &Checkpoint{Container: new(format.Container)}
		for i, name := range tc.names {
			c.Tensors = append(c.Tensors, format.Tensor{Name: name})
			c.entries = append(c.entries, &entry{name: name, path: pathOf(name, &pickle.Tuple{Items: tc.paths[i]})})
		}
		if got := string(c.structure(nil, nil)); !strings.Contains(got, tc.want) {
			t.Errorf("%v gives %s; want %s", tc.paths, got, tc.want)
		}
	}
}
