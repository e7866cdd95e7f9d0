package export

import (
	"encoding/json"
	"fmt"
	"maps"

	"ndfs/internal/nested"
)

// FitNesting keeps the metadata of a nested save true of the tensors that are saved with it.
// It removes the places of tensors that are gone. If a tensor has no place, or the format has
// no metadata, the nesting is dropped, and the result says why.
func FitNesting(ext string, c Contents) (_ Contents, dropped string, err error) {
	fields, err := fieldsOf(c.Metadata)
	structure := nested.InMetadata(c.Metadata)
	switch {
	case err != nil || structure.Value == nil && structure.Error == "":
		return c, "", err
	case ext != "safetensors":
		return c, "only a .safetensors file can hold it", nil
	case structure.Value == nil:
		return c, "", nil // whoever can read it also checks it against the tensors
	}
	placed, gone := make(map[string]bool, len(c.Tensors)), false
	for _, t := range c.Tensors {
		placed[t.Name] = false
	}
	value, err := nested.MapTensors(structure.Value, func(tensor []any) any {
		name, _ := tensor[1].(string)
		if _, ok := placed[name]; !ok {
			gone = true
			return nil
		}
		placed[name] = true
		return tensor
	})
	if err != nil {
		dropped = "it is damaged"
	}
	for _, t := range c.Tensors {
		if !placed[t.Name] && dropped == "" {
			dropped = fmt.Sprintf("it has no place for a tensor named %q", t.Name)
		}
	}
	switch {
	case dropped != "":
		maps.DeleteFunc(fields, func(key string, _ json.RawMessage) bool { return nested.IsKey(key) })
	case gone:
		fields[nested.Key], _ = json.Marshal(string(value)) // a string cannot fail
	}
	c.Metadata, err = json.Marshal(fields)
	return c, dropped, err
}
