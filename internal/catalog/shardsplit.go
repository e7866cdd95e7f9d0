package catalog

import (
	"encoding/json"
	"fmt"
	"path"

	"ndfs/format"
)

// splitKeys is what a part of a split GGUF model says of itself. A key that is
// absent, as in parts made by hand, is not checked.
type splitKeys struct {
	Position *int `json:"split.no"`
	Parts    *int `json:"split.count"`
	Tensors  *int `json:"split.tensors.count"`
}

// checkSplit reports parts that were renamed, or that come from different models.
func checkSplit(parts []*Index) error {
	tensors := 0
	for _, part := range parts {
		tensors += len(part.Tensors) + len(part.Skipped)
	}
	holders := make(map[string]string, tensors)
	for i, part := range parts {
		name := path.Base(part.Files[0].Path)
		if err := checkPart(part, i, len(parts)); err != nil {
			return fmt.Errorf("shard %s %w", name, err)
		}
		for _, t := range part.Tensors {
			if holder, ok := holders[t.Name]; ok && holder != name {
				return fmt.Errorf("shards %s and %s both hold tensor %q: %w", holder, name, t.Name, format.ErrCorrupt)
			}
			holders[t.Name] = name
		}
	}
	for _, part := range parts {
		if said := splitKeysOf(part).Tensors; said != nil && *said != tensors {
			return fmt.Errorf("shard %s belongs to a model of %d tensors, but the shards hold %d: %w",
				path.Base(part.Files[0].Path), *said, tensors, format.ErrCorrupt)
		}
	}
	return nil
}

func checkPart(part *Index, position, parts int) error {
	switch said := splitKeysOf(part); {
	case part.Format != "gguf":
		return fmt.Errorf("is in the format %s, not gguf: %w", part.Format, format.ErrCorrupt)
	case said.Position != nil && *said.Position != position:
		return fmt.Errorf("says that it is part %d: %w", *said.Position+1, format.ErrCorrupt)
	// Merging parts leaves a count of 0.
	case said.Parts != nil && max(*said.Parts, 1) != parts:
		return fmt.Errorf("says that it is one of %d parts: %w", *said.Parts, format.ErrCorrupt)
	}
	return nil
}

func splitKeysOf(part *Index) (said splitKeys) {
	if json.Unmarshal(part.Metadata, &said) != nil {
		return splitKeys{}
	}
	return said
}
