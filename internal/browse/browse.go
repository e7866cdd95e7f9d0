// Package browse is what the Go package and the commands do with a path of a tree:
// list it, open it, verify it and prefetch it.
//
// The tree may be in this process (Direct), or in the daemon of a mount (Remote).
// The daemon answers a Remote with a Direct of its own, in Serve, so the two behave
// alike. All parsing, slicing and caching then happen once, in the daemon.
package browse

import (
	"context"
	"encoding/json"

	"ndfs/internal/extent"
	"ndfs/internal/tree"
	"ndfs/internal/view"
)

// Node is a path in a tree. It holds no resources, and each call looks it up again.
// A file of the source counts as a container, whatever its name, except in OpenFile.
type Node interface {
	Stat(ctx context.Context) (Entry, error)
	List(ctx context.Context) ([]Entry, error)
	// OpenFile fails with syscall.EISDIR for a directory. Open takes a folder for its
	// checkpoint, and fails in the same way if there is none.
	OpenFile(ctx context.Context) (File, error)
	Open(ctx context.Context) (Checkpoint, error)

	addTo(ctx context.Context, p *Prefetcher) error
}

// The kinds of entry, as `ndfs ls` prints them.
const (
	KindContainer  = "container"
	KindDirectory  = "directory"
	KindFile       = "file"
	KindLink       = "link"
	KindUnreadable = "unreadable"
)

// Entry is a name in a directory.
type Entry struct {
	Name, Kind string
	Size       int64
	// Err is set for KindUnreadable.
	Err error
}

// File is one version of a file. The caller closes it.
type File struct {
	extent.Extent
	Close func()
	// Losses says what a conversion, such as as.safetensors, lacks of its container.
	Losses []string
}

// Checkpoint is one version of a container, or a single tensor. It is safe for
// concurrent use. The caller closes it once, and uses no view of it afterwards.
type Checkpoint interface {
	// Summary returns a value that the caller must not change.
	Summary() *Summary
	// View returns the tensor at a position of Summary().Index.Tensors, after some
	// operations. It reads nothing.
	View(position int, ops []string) (view.View, view.Locator, error)
	Verify(ctx context.Context, progress func(n int64)) error
	// Check reports whether the source stayed as it was, once all reads are done.
	Check() error
	Close()
}

// Summary is all that is known of a checkpoint without reading its tensors.
type Summary struct {
	Index   tree.Description
	Version string
	// Whole is false for a single tensor of a container.
	Whole bool
	// Metadata is a JSON object, or empty.
	Metadata json.RawMessage
	// Files is empty unless the checkpoint is a container of the source.
	Files     []StoredFile
	Checksums int
}

// StoredFile is a file of the source.
type StoredFile struct {
	URL  string
	Size int64
}

func apply(v view.View, ops []string) (_ view.View, err error) {
	for _, op := range ops {
		if v, err = v.Apply(op); err != nil {
			break
		}
	}
	return v, err
}
