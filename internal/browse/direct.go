package browse

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"syscall"

	"ndfs/internal/catalog"
	"ndfs/internal/errkind"
	"ndfs/internal/tree"
)

// Direct is a Node of a tree in this process.
type Direct struct {
	Tree *tree.Tree
	// Path starts at the root of the tree.
	Path string
	// Name is the path as the user wrote it, for messages.
	Name string
	// Cache is what a prefetch fills.
	Cache Cache
}

// find refuses a link, since only the kernel can follow one that is in a mount.
func (d Direct) find(ctx context.Context) (tree.Node, error) {
	node, err := d.Tree.Resolve(ctx, d.Path)
	if link, ok := node.(tree.Link); ok {
		return nil, fmt.Errorf("%s is a link to %s: %w", d.Name, link.Target, fs.ErrNotExist)
	}
	return node, err
}

// Stat implements Node.
func (d Direct) Stat(ctx context.Context) (Entry, error) {
	node, err := d.find(ctx)
	if err != nil {
		return Entry{}, err
	}
	return entryOf(path.Base(d.Name), tree.AsContainer(node)), nil
}

func entryOf(name string, node tree.Node) Entry {
	entry := Entry{Name: name, Kind: KindFile, Size: node.Stat().Size}
	switch node.(type) {
	case *tree.Container:
		entry.Kind = KindContainer
	case tree.Dir:
		entry.Kind = KindDirectory
	case tree.Link:
		entry.Kind = KindLink
	}
	return entry
}

// List implements Node.
func (d Direct) List(ctx context.Context) ([]Entry, error) {
	node, err := d.find(ctx)
	if err != nil {
		return nil, err
	}
	dir, ok := tree.AsContainer(node).(tree.Dir)
	if !ok {
		return nil, errkind.Invalidf("%s is not a directory or a container", d.Name)
	}
	var entries []Entry
	err = eachChild(ctx, dir, func(name string, child tree.Node, err error) {
		if err != nil {
			entries = append(entries, Entry{Name: name, Kind: KindUnreadable, Err: err})
		} else {
			entries = append(entries, entryOf(name, child))
		}
	})
	return entries, err
}

// eachChild passes each entry of a directory to visit, with its node or with the
// reason that it has none.
func eachChild(ctx context.Context, dir tree.Dir, visit func(name string, child tree.Node, err error)) error {
	listing, err := dir.List(ctx)
	if err != nil {
		return err
	}
	for i := 0; i < listing.Len && ctx.Err() == nil; i++ {
		entry := listing.At(i)
		if err = nil; entry.Node == nil {
			entry.Node, err = dir.Lookup(ctx, entry.Name)
		}
		visit(entry.Name, entry.Node, err)
	}
	return context.Cause(ctx)
}

// OpenFile implements Node.
func (d Direct) OpenFile(ctx context.Context) (File, error) {
	return catalog.RetryIfReplaced(func() (File, error) { return d.openFile(ctx) })
}

func (d Direct) openFile(ctx context.Context) (File, error) {
	node, err := d.find(ctx)
	if err == nil {
		node, err = tree.AsPlainFile(ctx, node)
	}
	if err != nil {
		return File{}, err
	}
	file, ok := node.(tree.File)
	if !ok {
		return File{}, errkind.Mark(fmt.Errorf("%s is not a file: `ndfs ls` lists it", d.Name), syscall.EISDIR)
	}
	handle, err := file.Open(ctx)
	if err != nil {
		return File{}, err
	}
	return File{handle.Extent, handle.Close, tree.LossesOf(file)}, nil
}

// Open implements Node.
func (d Direct) Open(ctx context.Context) (Checkpoint, error) {
	return catalog.RetryIfReplaced(func() (Checkpoint, error) { return d.open(ctx) })
}

func (d Direct) open(ctx context.Context) (Checkpoint, error) {
	node, err := d.find(ctx)
	if err == nil {
		node, err = tree.CheckpointOf(ctx, node)
	}
	if err != nil {
		return nil, err
	}
	if container, ok := tree.AsContainer(node).(*tree.Container); ok {
		snapshot, err := container.Snapshot(ctx)
		if err != nil {
			return nil, err
		}
		return fromSnapshot(snapshot), nil
	}
	selection, err := d.Tree.Select(ctx, node, nil)
	if errors.Is(err, tree.ErrNoTensors) {
		return nil, errkind.Mark(fmt.Errorf("%s: %w", d.Name, err), syscall.EISDIR)
	} else if err != nil {
		return nil, errkind.WithFileName(d.Name, err)
	}
	return fromSelection(selection, selection.Describe(path.Base(d.Name))), nil
}
