package export

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"ndfs/internal/extent"
	"ndfs/internal/nested"
)

// maxShards is as many as five digits can number.
const maxShards = 99_999

// Part is one file of a checkpoint.
type Part struct {
	// Name has no folder.
	Name string
	File
}

// PlanShards splits a safetensors file as transformers does. The tensors keep their order, and a
// shard has at most maxBytes of elements, or else one tensor. The index comes last. If one
// shard is enough, the result is just the file itself.
func PlanShards(name string, c Contents, maxBytes int64) ([]Part, error) {
	if err := checkDistinct(c.Tensors); err != nil {
		return nil, err
	}
	groups := split(c.Tensors, maxBytes)
	if len(groups) < 2 {
		file, err := Plan("safetensors", c)
		return []Part{{name, file}}, err
	} else if len(groups) > maxShards {
		return nil, fmt.Errorf("shards of %d bytes would be %d files, and at most %d are allowed", maxBytes, len(groups), maxShards)
	}
	// The weight map comes first, since the start of an index shows what it is.
	index := struct {
		WeightMap map[string]string `json:"weight_map"`
		Metadata  map[string]any    `json:"metadata"`
	}{make(map[string]string, len(c.Tensors)), make(map[string]any)}
	common, err := asStrings(c.Metadata)
	if err != nil {
		return nil, err
	}
	for key, value := range common {
		// These describe a whole set. The totals came from the index of an input.
		if nested.IsKey(key) {
			index.Metadata[key] = value
		} else if key != "total_size" && key != "total_parameters" {
			continue
		}
		delete(common, key)
	}
	c.Metadata, _ = json.Marshal(common) // of strings
	var parts []Part
	var total int64
	for i, group := range groups {
		part := Part{Name: fmt.Sprintf("%s-%05d-of-%05d.safetensors", stemOf(name), i+1, len(groups))}
		c.Tensors = group
		if part.File, err = Plan("safetensors", c); err != nil {
			return nil, err
		}
		for _, t := range group {
			index.WeightMap[t.Name], total = part.Name, total+t.View.Bytes()
		}
		parts = append(parts, part)
	}
	index.Metadata["total_size"] = total
	text, _ := json.MarshalIndent(index, "", "  ") // of strings and a number
	return append(parts, Part{indexNames(name)[0], fileOf(extent.Bytes(append(text, '\n')))}), nil
}

func split(tensors []Tensor, maxBytes int64) (groups [][]Tensor) {
	var used int64
	for _, t := range tensors {
		size := t.View.Bytes()
		if len(groups) == 0 || used > 0 && size > 0 && size > maxBytes-used {
			groups, used = append(groups, nil), 0
		}
		groups[len(groups)-1], used = append(groups[len(groups)-1], t), used+size
	}
	return groups
}

func stemOf(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

// variantName matches a name such as model.fp16.safetensors, which transformers and
// diffusers take for a variant of their usual file.
var variantName = regexp.MustCompile(`^((?:.*_)?model)((?:\.[^.]+){1,2})(\.(?i:safetensors))$`)

// indexNames returns the name to give the index of a file's shards, and then any other that
// such an index may have.
func indexNames(name string) []string {
	names := []string{name + ".index.json"}
	if parts := variantName.FindStringSubmatch(name); parts != nil {
		return append([]string{parts[1] + parts[3] + ".index" + parts[2] + ".json"}, names...)
	}
	return names
}

var shardEnding = regexp.MustCompile(`^-\d{5}-of-\d{5}\.safetensors$`)

// Earlier returns those of a folder's files that belong to a checkpoint of this name, whole or
// in shards. Its leaders are the file itself and any index.
func Earlier(name string, files []string) (leaders, shards []string) {
	indexes := indexNames(name)
	for _, file := range files {
		if file == name || slices.Contains(indexes, file) {
			leaders = append(leaders, file)
		} else if ending, ok := strings.CutPrefix(file, stemOf(name)); ok && shardEnding.MatchString(ending) {
			shards = append(shards, file)
		}
	}
	return leaders, shards
}
