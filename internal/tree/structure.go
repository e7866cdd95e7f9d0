package tree

import (
	"encoding/json"

	"ndfs/internal/catalog"
	"ndfs/internal/nested"
)

const structureName = "structure.json"

// Structure returns the content of structure.json. Only a whole container has a nesting.
func (s *Selection) Structure() json.RawMessage {
	if !s.Whole {
		return nested.Structure{}.JSON()
	}
	return structureOf(s.structure, s.Metadata)
}

func structureOf(own, metadata json.RawMessage) json.RawMessage {
	if len(own) > 0 {
		return own
	}
	return nested.InMetadata(metadata).JSON()
}

func (t *tensors) structureFile(parent ID) Node {
	content, _ := catalog.Memo(t.index, structureName, func() ([]byte, error) { return structureOf(t.index.Structure, t.index.Metadata), nil })
	return generatedFile{t.attr(parent, structureName, int64(len(content))), func() ([]byte, error) { return content, nil }}
}
