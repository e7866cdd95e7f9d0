package formats

import (
	"fmt"
	"io"

	"ndfs/format"
)

// SetFormat is a way to spread one checkpoint over several files, its shards. One
// file, the leader, says which they are.
type SetFormat struct {
	// nameOf returns the name of the set that a file of this name may lead.
	nameOf func(leader string) (string, bool)
	// starts are what follows the set's name in a leader's, up to where spellings
	// differ. usual, if set, is all that follows in the usual spelling.
	starts []string
	usual  string
	// Leads, if set, must also accept the file's first HeadBytes.
	Leads     func(head []byte) bool
	HeadBytes int64
	// Open reads a leader, whose name is given without its directory.
	Open func(name string, leader io.ReaderAt, size int64) (*Set, error)
}

// Set is what a leader says about its shards.
type Set struct {
	// Shards are paths from the leader's directory, which they never leave.
	Shards []string
	// Bytes estimates the memory that the set keeps.
	Bytes int64
	// check compares the shards with the leader, and returns the set's metadata.
	check func(shards []*format.Container) (metadata []byte, err error)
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

// LeaderStarts returns texts such that each leader of the named set starts with one.
func LeaderStarts(set string) (starts []string) {
	for _, r := range table {
		if r.set != nil {
			for _, start := range r.set.starts {
				starts = append(starts, set+start)
			}
		}
	}
	return starts
}

// UsualLeaders returns those names of leaders that follow from a set's name alone.
func UsualLeaders(set string) (names []string) {
	for _, r := range table {
		if r.set != nil && r.set.usual != "" {
			names = append(names, set+r.set.usual)
		}
	}
	return names
}

// Join makes one container of the shards, which are in the order of s.Shards. In
// the result, Span.File and Member.File are positions in that order.
func (s *Set) Join(shards []*format.Container) (*format.Container, error) {
	metadata, err := s.check(shards)
	if err != nil {
		return nil, err
	}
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
