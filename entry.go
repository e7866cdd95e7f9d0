package ndfs

import (
	"context"

	"ndfs/internal/browse"
	"ndfs/internal/stores"
)

// Kind says what an [Entry] is.
type Kind string

// The kinds of entry.
const (
	// KindContainer is a file of tensors or records, or a set of shards.
	KindContainer Kind = "container"
	KindDirectory Kind = "directory"
	KindFile      Kind = "file"
	// KindLink is a symbolic link to a directory, or to nothing.
	KindLink Kind = "link"
	// KindUnreadable is a name that could be listed but not examined.
	KindUnreadable Kind = "unreadable"
)

// Entry describes a name in a directory or a container.
type Entry struct {
	Name string
	// Path can be passed to any method of the [Client].
	Path string
	Kind Kind
	// Size is in bytes. It is 0 for a directory or a container.
	Size int64
	// Err says why an entry is of KindUnreadable.
	Err error
}

// Stat describes a path. As everywhere, a stored file that the path names is taken for
// a container, whatever it holds. So KindFile here means a file inside a container.
func (c *Client) Stat(ctx context.Context, path string) (Entry, error) {
	entry, err := use(ctx, c, path, browse.Node.Stat)
	if err != nil {
		return Entry{}, err
	}
	return entryAt(path, entry), nil
}

// ReadDir lists a directory as a mount would. For a container it lists a file for
// each tensor or record. It reads every record to learn its size, so for a count
// use [Checkpoint.Info].
func (c *Client) ReadDir(ctx context.Context, path string) ([]Entry, error) {
	listed, err := use(ctx, c, path, browse.Node.List)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(listed))
	for i, entry := range listed {
		entries[i] = entryAt(stores.Join(path, entry.Name), entry)
	}
	return entries, nil
}

func entryAt(path string, e browse.Entry) Entry {
	return Entry{Name: e.Name, Path: path, Kind: Kind(e.Kind), Size: e.Size, Err: e.Err}
}
