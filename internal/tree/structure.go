package tree

import (
	"encoding/json"

	"ndfs/internal/catalog"
	"ndfs/internal/nested"
)

const structureName = "structure.json"

// nestingOf returns the content of structure.json, given a container's Structure and Metadata.
func nestingOf(structure, metadata json.RawMessage) json.RawMessage {
	if len(structure) > 0 {
		return structure
	}
	return nested.InMetadata(metadata).JSON()
}

func (t *tensors) structureFile(parent ID) Node {
	content, _ := catalog.Memo(t.index, structureName, func() ([]byte, error) { return nestingOf(t.index.Structure, t.index.Metadata), nil })
	return generatedFile{t.attr(parent, structureName, int64(len(content))), func() ([]byte, error) { return content, nil }}
}
