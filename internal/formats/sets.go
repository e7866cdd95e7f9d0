package formats

import (
	"fmt"
	"io"
	"slices"

	"ndfs/format"
)

// SetFormat is a way to spread one checkpoint over several files, and gives it a name of
// its own in a tree. One file, the leader, says which they are.
type SetFormat struct {
	// nameOf returns the name of the set that a file of this name may lead.
	nameOf func(leader string) (string, bool)
	// leadersOf is the reverse.
	leadersOf func(set string) Leaders
	// Leads, if set, must also accept the file's first HeadBytes.
	Leads     func(head []byte) bool
	HeadBytes int64
	// Peers, if set, returns the names of all the leaders of a set that has several, or nil
	// if this one is alone. list gives the names in its folder.
	Peers func(leader string, list func() ([]string, error)) ([]string, error)
	// Open reads a leader, or all the peers.
	Open func(leaders ...format.File) (*Set, error)
}

// Leaders describes the names that the leader of a set may have.
type Leaders struct {
	// Each name begins with one of Starts, which end where spellings differ.
	Starts []string
	// Usual are the names that follow from the set's name alone.
	Usual []string
}

// Prefix returns what all the names begin with.
func (l Leaders) Prefix() string {
	first, last := slices.Min(l.Starts), slices.Max(l.Starts)
	shared := 0
	for shared < len(first) && first[shared] == last[shared] {
		shared++
	}
	return first[:shared]
}

// SetLedBy returns the name and format of the set that a file of this name may
// lead. The format is nil if it can lead none.
func SetLedBy(leader string) (string, *SetFormat) {
	for _, r := range table {
		if r.set != nil {
			if name, ok := r.set.nameOf(leader); ok {
				return name, r.set
			}
		}
	}
	return "", nil
}

// LeadersOf describes the leaders of the named set, in every format.
func LeadersOf(set string) (all Leaders) {
	for _, r := range table {
		if r.set != nil {
			own := r.set.leadersOf(set)
			all.Starts, all.Usual = append(all.Starts, own.Starts...), append(all.Usual, own.Usual...)
		}
	}
	return all
}

// Set is what the leaders of a container say about its other files. It never changes.
type Set struct {
	// Files are paths from the leaders' folder, which they never leave.
	Files []string
	// Sharded means that each of Files is a container, and that those alone are the set's
	// files. Otherwise the set's files are the leaders, followed by Files.
	Sharded bool
	// Confined means that no link may lead out of the folder either, since any bytes of
	// Files may be served.
	Confined bool
	// Bytes estimates the memory that the set keeps.
	Bytes int64
	// Join makes the container, given each of the set's files in order. Span.File and
	// Member.File are positions in that order.
	Join func(parts []Part) (*format.Container, error)
}

// Part is one file of a set. It has a Container if the set is Sharded.
type Part struct {
	*format.Container
	Size int64
	// Reader is valid until Join returns.
	Reader io.ReaderAt
}

// Missing returns the error for a file of the set that does not exist.
func (s *Set) Missing(name string) error {
	what := "data file"
	if s.Sharded {
		what = "shard"
	}
	return fmt.Errorf("%s %s is missing: %w", what, name, format.ErrCorrupt)
}

// joinShards makes one container of the shards' entries.
func joinShards(shards []*format.Container, metadata []byte) (*format.Container, error) {
	all := &format.Container{Format: shards[0].Format, Named: true, Metadata: metadata}
	for i, shard := range shards {
		if len(all.Tensors)+len(shard.Tensors) > format.MaxTensors {
			return nil, fmt.Errorf("the shards hold more than %d tensors: %w", format.MaxTensors, format.ErrLimit)
		}
		for _, t := range shard.Tensors {
			all.Tensors = append(all.Tensors, moved(t, func(span *format.Span) {
				if span.File = int32(i); span.Member > 0 {
					span.Member += int32(len(all.Members))
				}
			}))
		}
		for _, member := range shard.Members {
			member.File = int32(i)
			all.Members = append(all.Members, member)
		}
		all.Skipped = append(all.Skipped, shard.Skipped...)
		all.Warnings = append(all.Warnings, shard.Warnings...)
	}
	return all, nil
}

func containersOf(parts []Part) []*format.Container {
	containers := make([]*format.Container, len(parts))
	for i, part := range parts {
		containers[i] = part.Container
	}
	return containers
}
