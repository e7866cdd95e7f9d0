package formats

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"

	"ndfs/format"
)

var firstSplit = regexp.MustCompile(`(?is)^(.+)-00001-of-(\d{5})(\.gguf)$`)

// splitGGUFSets are led by their first part, whose name says how many there are.
var splitGGUFSets = SetFormat{
	nameOf: func(leader string) (string, bool) {
		// Every name of a listing comes here, and the ending is far quicker to test.
		if !endsInAny(leader, []string{".gguf"}) {
			return "", false
		}
		parts := firstSplit.FindStringSubmatch(leader)
		if parts == nil {
			return "", false
		}
		return parts[1], true
	},
	leadersOf: func(set string) Leaders { return Leaders{Starts: []string{set + "-00001-"}} },
	Open:      openSplit,
}

func openSplit(leaders ...format.File) (*Set, error) {
	first := leaders[0].Name
	parts := firstSplit.FindStringSubmatch(first)
	count, _ := strconv.Atoi(parts[2]) // five digits
	names := make([]string, max(count, 1))
	for i := range names {
		names[i] = fmt.Sprintf("%s-%05d-of-%s%s", parts[1], i+1, parts[2], parts[3])
	}
	return &Set{Files: names, Sharded: true, Bytes: int64(len(names) * len(first)), Join: func(parts []Part) (*format.Container, error) {
		shards := containersOf(parts)
		if err := checkSplit(names, shards); err != nil {
			return nil, err
		}
		return joinShards(shards, shards[0].Metadata)
	}}, nil
}

// splitKeys is what a part of a split GGUF model says of itself. A key that is
// absent, as in parts made by hand, is not checked.
type splitKeys struct {
	Position *int `json:"split.no"`
	Parts    *int `json:"split.count"`
	Tensors  *int `json:"split.tensors.count"`
}

// checkSplit reports parts that were renamed, or that come from different models.
func checkSplit(names []string, parts []*format.Container) error {
	tensors := 0
	for _, part := range parts {
		tensors += len(part.Tensors) + len(part.Skipped)
	}
	holders := make(map[string]string, tensors)
	for i, part := range parts {
		name := names[i]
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
	for i, part := range parts {
		if said := splitKeysOf(part).Tensors; said != nil && *said != tensors {
			return fmt.Errorf("shard %s belongs to a model of %d tensors, but the shards hold %d: %w",
				names[i], *said, tensors, format.ErrCorrupt)
		}
	}
	return nil
}

func checkPart(part *format.Container, position, parts int) error {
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

func splitKeysOf(part *format.Container) (said splitKeys) {
	if json.Unmarshal(part.Metadata, &said) != nil {
		return splitKeys{}
	}
	return said
}
