package formats

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ndfs/format"
)

const manifestEnding = ".index.json"

// manifestSets are led by an X.index.json, as transformers writes it.
var manifestSets = SetFormat{
	nameOf: func(leader string) (string, bool) {
		cut := len(leader) - len(manifestEnding)
		return leader[:max(cut, 0)], cut > 0 && strings.EqualFold(leader[cut:], manifestEnding)
	},
	starts: []string{".i", ".I"},
	usual:  manifestEnding,
	// Other programs write files with this ending too.
	Leads:     func(head []byte) bool { return bytes.Contains(decodeText(head), []byte(`"weight_map"`)) },
	HeadBytes: 64 << 10,
	Open:      openManifest,
}

// manifest is an X.index.json, which says what shard holds each tensor.
type manifest struct {
	Metadata  json.RawMessage   `json:"metadata"`
	WeightMap map[string]string `json:"weight_map"`
	// shards holds each shard's path once, in order.
	shards []string
}

// decodeText undoes what an editor may have done to a file's encoding.
func decodeText(text []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), text) // these decoders never fail
	return decoded
}

func openManifest(_ string, file io.ReaderAt, size int64) (*Set, error) {
	if size > format.MaxHeaderBytes {
		return nil, fmt.Errorf("an index of %d bytes, and at most %d are allowed: %w", size, format.MaxHeaderBytes, format.ErrLimit)
	}
	if slow, ok := file.(format.Prefetcher); ok {
		slow.WillNeed(0, size)
	}
	text := make([]byte, size)
	if n, err := file.ReadAt(text, 0); n < len(text) {
		return nil, err
	}
	m, err := parseManifest(decodeText(text))
	if err != nil {
		return nil, err
	}
	return &Set{Shards: m.shards, Bytes: size, check: func(shards []*format.Container) ([]byte, error) {
		return m.addMetadata(shards[0].Metadata), m.check(shards)
	}}, nil
}

func parseManifest(text []byte) (*manifest, error) {
	if err := failedDownload(text[:min(len(text), HeadBytes)]); err != nil {
		return nil, err
	}
	m := new(manifest)
	if err := json.Unmarshal(text, m); err != nil {
		return nil, fmt.Errorf("%s: %w", explainJSON(text, err), format.ErrCorrupt)
	}
	if len(m.WeightMap) == 0 {
		return nil, fmt.Errorf("expected a weight_map that names tensors, found none: %w", format.ErrCorrupt)
	}
	for name, shard := range m.WeightMap {
		m.WeightMap[name] = path.Clean(shard)
	}
	m.shards = slices.Compact(slices.Sorted(maps.Values(m.WeightMap)))
	for _, shard := range m.shards {
		if !fs.ValidPath(shard) || shard == "." || strings.ContainsRune(shard, 0) {
			return nil, fmt.Errorf("shard %q is not a file within the index's directory: %w", shard, format.ErrCorrupt)
		}
	}
	return m, nil
}

func explainJSON(text []byte, err error) string {
	lineOf := func(offset int64) int { return 1 + bytes.Count(text[:max(offset-1, 0)], []byte("\n")) }
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Sprintf("line %d: expected a weight_map of file names, found a JSON %s", lineOf(wrong.Offset), wrong.Value)
	}
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok || strings.Contains(syntax.Error(), "unexpected end") {
		return "the index is cut short"
	}
	return fmt.Sprintf("line %d is not valid JSON: %v", lineOf(syntax.Offset), err)
}

// check compares what the manifest says with what the shards hold.
func (m *manifest) check(shards []*format.Container) error {
	found := make(map[string]bool, len(m.WeightMap))
	for i, shard := range shards {
		for _, t := range shard.Tensors {
			found[t.Name] = true
			if said, ok := m.WeightMap[t.Name]; !ok {
				return fmt.Errorf("shard %s holds tensor %q, which the index does not name: %w", m.shards[i], t.Name, format.ErrCorrupt)
			} else if said != m.shards[i] {
				return fmt.Errorf("the index puts tensor %q in %s, but %s holds it: %w", t.Name, said, m.shards[i], format.ErrCorrupt)
			}
		}
		for _, skipped := range shard.Skipped {
			if m.WeightMap[skipped.Name] == m.shards[i] {
				found[skipped.Name] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.WeightMap)) {
		if !found[name] {
			return fmt.Errorf("the index puts tensor %q in %s, which does not hold it: %w", name, m.WeightMap[name], format.ErrCorrupt)
		}
	}
	return nil
}

// addMetadata returns a shard's metadata with the manifest's laid over it. Some
// loaders insist on the shard's "format" in a file that is saved from the set.
func (m *manifest) addMetadata(shard json.RawMessage) json.RawMessage {
	var own map[string]json.RawMessage
	if json.Unmarshal(m.Metadata, &own) != nil || len(own) == 0 {
		return shard
	}
	all := make(map[string]json.RawMessage)
	_ = json.Unmarshal(shard, &all) // an object, or empty
	maps.Copy(all, own)
	joined, _ := json.Marshal(all) // of values that were just parsed
	return joined
}
