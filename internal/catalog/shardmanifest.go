package catalog

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ndfs/format"
	"ndfs/remote"
)

// manifestHeadBytes is how far into an index file its weight_map must start.
const manifestHeadBytes = 64 << 10

// manifest is an X.index.json, which says what shard holds each tensor.
type manifest struct {
	Metadata  json.RawMessage   `json:"metadata"`
	WeightMap map[string]string `json:"weight_map"`
	// shards holds each shard's path once, in order.
	shards []string
}

// LeadsSet reports whether a file that SetName accepts does lead a shard set.
func (c *Catalog) LeadsSet(ctx context.Context, file remote.Info) (bool, error) {
	if isGGUF(file.Path) {
		return true, nil
	}
	return c.probe(ctx, file, "manifest?", manifestHeadBytes, func(head []byte) bool {
		return bytes.Contains(decodeText(head), []byte(`"weight_map"`))
	})
}

// decodeText undoes what an editor may have done to a file's encoding.
func decodeText(text []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), text) // these decoders never fail
	return decoded
}

func (c *Catalog) manifestOf(ctx context.Context, file remote.Info) (*manifest, error) {
	return derive(ctx, c, keyOf(file)+"manifest", func(ctx context.Context) (*manifest, int64, error) {
		m, err := c.readManifest(ctx, file)
		return m, file.Size, c.blame(file, err)
	})
}

func (c *Catalog) readManifest(ctx context.Context, file remote.Info) (*manifest, error) {
	if file.Size > format.MaxHeaderBytes {
		return nil, fmt.Errorf("an index of %d bytes, and at most %d are allowed: %w", file.Size, format.MaxHeaderBytes, format.ErrLimit)
	}
	object, err := c.Open(file)
	if err != nil {
		return nil, err
	}
	defer object.Close()
	object.WillNeed(0, file.Size)
	text, err := object.head(ctx, file.Size)
	if err != nil {
		return nil, err
	}
	m := new(manifest)
	if err := json.Unmarshal(decodeText(text), m); err != nil {
		return nil, fmt.Errorf("expected JSON with a weight_map of file names: %w: %w", err, format.ErrCorrupt)
	}
	if m.WeightMap == nil {
		return nil, fmt.Errorf("expected a weight_map, found none: %w", format.ErrCorrupt)
	}
	if !bytes.HasPrefix(m.Metadata, []byte("{")) {
		m.Metadata = nil
	}
	for _, shard := range slices.Compact(slices.Sorted(maps.Values(m.WeightMap))) {
		if !fs.ValidPath(path.Clean(shard)) {
			return nil, fmt.Errorf("shard %q lies outside the index's directory: %w", shard, format.ErrCorrupt)
		}
		m.shards = append(m.shards, shard)
	}
	return m, nil
}

// check compares what the manifest says with what the shards hold.
func (m *manifest) check(shards []*Index) error {
	found := make(map[string]string, len(m.WeightMap))
	for i, shard := range shards {
		for _, t := range shard.Tensors {
			found[t.Name] = m.shards[i]
			if said, ok := m.WeightMap[t.Name]; !ok {
				return fmt.Errorf("shard %s holds tensor %q, which the index does not name: %w", m.shards[i], t.Name, format.ErrCorrupt)
			} else if said != m.shards[i] {
				return fmt.Errorf("the index puts tensor %q in %s, but %s holds it: %w", t.Name, said, m.shards[i], format.ErrCorrupt)
			}
		}
		for _, skipped := range shard.Skipped {
			found[skipped.Name] = m.shards[i]
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.WeightMap)) {
		if found[name] == "" {
			return fmt.Errorf("the index puts tensor %q in %s, which does not hold it: %w", name, m.WeightMap[name], format.ErrCorrupt)
		}
	}
	return nil
}
