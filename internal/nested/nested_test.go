package nested

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestRemovingTensors(t *testing.T) {
	const gone, stays = `["tensor","gone"]`, `["array","stays"]`
	for value, want := range map[string]string{
		`["dict","a",` + gone + `,1,` + stays + `,"n",null]`:           `["dict",1,` + stays + `,"n",null]`,
		`["state_dict",["dict"],"a",` + gone + `,"b",` + stays + `]`:   `["state_dict",["dict"],"b",` + stays + `]`,
		`["list",` + gone + `,` + stays + `]`:                          `["list",null,` + stays + `]`,
		`["dict","rng",["tuple","MT",` + gone + `],"w",` + stays + `]`: `["dict","w",` + stays + `]`,
		`["tuple",123456789012345678901234567890,1.0,1e-08,["list"]]`:  `["tuple",123456789012345678901234567890,1.0,1e-08,["list"]]`,
		`["list","tensor","gone"]`:                                     `["list","tensor","gone"]`,
	} {
		got, err := MapTensors(json.RawMessage(value), func(tensor []any) any {
			if tensor[1] == "gone" {
				return nil
			}
			return tensor
		})
		if err != nil || string(got) != want {
			t.Errorf("%s gives %s, %v; want %s", value, got, err, want)
		}
	}
}

func TestInMetadata(t *testing.T) {
	for metadata, want := range map[string]string{
		``:                                `{"version":1}`,
		`{"ndfs.nested.v1":"[\"list\"]"}`: `{"version":1,"value":["list"]}`,
		`{"ndfs.nested.v1":"[\"list\""}`:  `not valid JSON`,
		`{"ndfs.nested.v1":3}`:            `holds no text`,
		`{"ndfs.nested.v2":"?"}`:          `saved as ndfs.nested.v2`,
	} {
		if got := InMetadata(json.RawMessage(metadata)).JSON(); !strings.Contains(string(got), want) {
			t.Errorf("%s gives %s; want %s", metadata, got, want)
		}
	}
}

func FuzzMapTensors(f *testing.F) {
	f.Add(`["state_dict",["tensor",0],"a",["list",["array","w"],1]]`)
	f.Fuzz(func(t *testing.T, value string) {
		got, err := MapTensors(json.RawMessage(value), func([]any) any { return nil })
		if err == nil && !json.Valid(got) {
			t.Errorf("%s gives %s", value, got)
		}
	})
}
