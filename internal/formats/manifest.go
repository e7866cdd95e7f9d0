package formats

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ndfs/format"
)

const manifestEnding = ".index.json"

// variantManifest is the index of a variant such as fp16. Its groups are the stem, the
// ending and the variant.
var variantManifest = regexp.MustCompile(`(?is)^(.+)(\.safetensors|\.bin)\.index((?:\.[^.]+){1,2})\.json$`)

// manifestSets are led by an X.index.json, as transformers writes it.
var manifestSets = SetFormat{
	nameOf:    manifestSetName,
	leadersOf: manifestsOf,
	// Other programs write files with this ending too.
	Leads:     func(head []byte) bool { return bytes.Contains(decodeText(head), []byte(`"weight_map"`)) },
	HeadBytes: 64 << 10,
	Open:      openManifest,
}

// manifestSetName returns the name that the checkpoint would have if it had no shards.
func manifestSetName(leader string) (string, bool) {
	if cut := len(leader) - len(manifestEnding); cut > 0 && strings.EqualFold(leader[cut:], manifestEnding) {
		return leader[:cut], true
	}
	// Every name of a listing comes here, and the ending is far quicker to test.
	if endsInAny(leader, []string{".json"}) {
		if parts := variantManifest.FindStringSubmatch(leader); parts != nil {
			return parts[1] + parts[3] + parts[2], true
		}
	}
	return "", false
}

// maxVariantDots, which variantManifest repeats, bounds the requests for a missing name.
const maxVariantDots = 2

func manifestsOf(set string) (leaders Leaders) {
	add := func(before, variant string) {
		leaders.Starts = append(leaders.Starts, before+".i", before+".I")
		leaders.Usual = append(leaders.Usual, before+".index"+variant+".json")
	}
	add(set, "")
	if ending := path.Ext(set); endsInAny(set, []string{".safetensors", ".bin"}) {
		stem, variant := strings.TrimSuffix(set, ending), ""
		for dots := 0; dots < maxVariantDots && strings.LastIndexByte(stem, '.') > 0; dots++ {
			stem, variant = strings.TrimSuffix(stem, path.Ext(stem)), path.Ext(stem)+variant
			add(stem+ending, variant)
		}
	}
	return leaders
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

func openManifest(leaders ...format.File) (*Set, error) {
	file, size := leaders[0].ReaderAt, leaders[0].Size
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
	return &Set{Files: m.shards, Sharded: true, Bytes: size, Join: m.join}, nil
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
