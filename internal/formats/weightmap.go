package formats

import (
	"fmt"
	"maps"
	"slices"

	"ndfs/format"
)

// join gives all that the shards hold, as transformers does. The weight map is often out
// of date, so it decides only between shards that hold the same name.
func (m *manifest) join(parts []Part) (*format.Container, error) {
	shards := containersOf(parts)
	holders := m.holders(shards)
	var warnings []format.Warning
	for i, shard := range shards {
		dropped := make(map[string]bool)
		isDropped := func(name string) bool {
			if reason := m.difference(name, m.shards[i], holders[name]); reason != "" {
				warnings = append(warnings, format.Warning{Name: name, Reason: reason})
			}
			dropped[name] = holders[name] != m.shards[i]
			return dropped[name]
		}
		own := *shard // the shard's own index is shared
		own.Tensors = slices.DeleteFunc(slices.Clone(own.Tensors), func(t format.Tensor) bool { return isDropped(t.Name) })
		own.Skipped = slices.DeleteFunc(slices.Clone(own.Skipped), func(s format.Skipped) bool { return !s.NoTensor && isDropped(s.Name) })
		for j := range own.Tensors {
			if dropped[own.Tensors[j].SameAs] {
				own.Tensors[j].SameAs = ""
			}
		}
		shards[i] = &own
	}
	all, err := joinShards(shards, m.addMetadata(shards[0].Metadata))
	if err != nil {
		return nil, err
	}
	all.Warnings = append(all.Warnings, warnings...)
	for _, name := range slices.Sorted(maps.Keys(m.WeightMap)) {
		if holders[name] == "" {
			all.Skipped = append(all.Skipped, format.Skipped{Name: name, Reason: fmt.Sprintf("the index puts it in %s, but no shard holds it", m.WeightMap[name])})
		}
	}
	return all, nil
}

// holders returns the shard that serves each name: the one that the map gives, if that
// holds it, and otherwise the last that does.
func (m *manifest) holders(shards []*format.Container) map[string]string {
	holders := make(map[string]string, len(m.WeightMap))
	for i, shard := range shards {
		hold := func(name string) {
			if held := holders[name]; held == "" || held != m.WeightMap[name] {
				holders[name] = m.shards[i]
			}
		}
		for j := range shard.Tensors {
			hold(shard.Tensors[j].Name)
		}
		for _, skipped := range shard.Skipped {
			if !skipped.NoTensor || m.WeightMap[skipped.Name] == m.shards[i] {
				hold(skipped.Name)
			}
		}
	}
	return holders
}

// difference says how the map is wrong about a name in a shard, or returns "".
func (m *manifest) difference(name, shard, holder string) string {
	switch said, ok := m.WeightMap[name]; {
	case shard != holder:
		return fmt.Sprintf("%s holds it too, but the one in %s is shown", shard, holder)
	case !ok:
		return fmt.Sprintf("%s holds it, but the index does not name it", shard)
	case said != shard:
		return fmt.Sprintf("the index puts it in %s, but %s holds it", said, shard)
	}
	return ""
}
