package formats

import (
	"encoding/json"
	"io/fs"
	"testing"

	"ndfs/internal/errkind"
)

func FuzzManifest(f *testing.F) {
	f.Add([]byte("\ufeff{\r\n\"metadata\": {\"total_size\": 1}, \"weight_map\": {\"a\": \"./one\", \"b\": \"sub/two\"}}"))
	f.Add([]byte(`{"metadata": [], "weight_map": {"a": "x/../../one"}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		m, err := parseManifest(decodeText(text))
		if err != nil {
			if !errkind.IsFormatError(err) {
				t.Fatalf("error %q wraps none of package format's", err)
			}
			return
		}
		if len(m.shards) == 0 || !json.Valid(m.addMetadata(json.RawMessage("{}"))) {
			t.Fatalf("accepted %+v", m)
		}
		for _, shard := range m.shards {
			if !fs.ValidPath(shard) {
				t.Fatalf("shard %q leaves the directory", shard)
			}
		}
	})
}
