// Package tree is the namespace that a mount and the commands share: a source's
// files, with each container shown as a directory of tensors and their views.
//
// It knows nothing of FUSE. Nodes are cheap values made on demand; whatever is
// worth remembering is remembered by the catalog.
package tree

import (
	"context"
	"fmt"
	"path"
	"strings"

	"ndfs/internal/catalog"
	"ndfs/internal/formats"
	"ndfs/remote"
)

// Options configure a tree.
type Options struct {
	// Containers are patterns for more names that are containers.
	Containers []string
	// Status, if set, makes the root's .ndfs/status.json.
	Status func() ([]byte, error)
}

// Tree shows one file or directory of a catalog.
type Tree struct {
	catalog *catalog.Catalog
	root    remote.Info
	rootID  ID
	opts    Options
}

// New returns the tree of root, which the catalog has just described. A file
// is a container, whatever its name.
func New(c *catalog.Catalog, root remote.Info, opts Options) *Tree {
	return &Tree{catalog: c, root: root, rootID: ID{}.Child(c.URL(root.Path), ""), opts: opts}
}

// Root returns the top directory, with its current time if that can be had.
func (t *Tree) Root(ctx context.Context) Dir {
	root := t.root
	if t.catalog.Local() || root.Kind == remote.File {
		if now, err := t.catalog.Stat(ctx, root.Path); err == nil {
			root.ModTime = now.ModTime
		}
	}
	if root.Kind == remote.File {
		return t.containerOf(t.rootID, root)
	}
	return &folder{dirAttr(t.rootID, root), t, root.Path, false}
}

// containerOf returns the container that a file is taken for when a user names it.
func (t *Tree) containerOf(id ID, file remote.Info) *Container {
	_, kind := formats.SetLedBy(path.Base(file.Path))
	isSet := kind != nil && !t.namesContainer(path.Base(file.Path))
	return &Container{Attr: dirAttr(id, file), tree: t, path: file.Path, isSet: isSet, namedByUser: true}
}

// Resolve follows a path from the root. An ordinary file with more path after
// it is taken for a container.
func (t *Tree) Resolve(ctx context.Context, name string) (Node, error) {
	var node Node = t.Root(ctx)
	for step := range strings.SplitSeq(path.Clean("/"+name), "/") {
		if step == "" {
			continue
		}
		dir, ok := AsContainer(node).(Dir)
		if !ok {
			return nil, notFound(fmt.Sprintf("%s: what precedes %q is not a directory", name, step))
		}
		var err error
		if node, err = dir.Lookup(ctx, step); err != nil {
			return nil, err
		}
	}
	return node, nil
}

// AsContainer returns an ordinary file as a container, and any other node as it is.
func AsContainer(node Node) Node {
	if file, ok := node.(*plainFile); ok {
		return file.tree.containerOf(file.ID.Child("", "container"), file.info)
	}
	return node
}

// AsPlainFile returns a container as the file that it is, and any other node as
// it is.
func AsPlainFile(ctx context.Context, node Node) (Node, error) {
	if c, ok := node.(*Container); ok && (!c.isSet || c.namedByUser) {
		return c.file(ctx, c.ID, "")
	}
	return node, nil
}

func dirAttr(id ID, info remote.Info) Attr {
	return Attr{ID: id, Kind: KindDir, ModTime: info.ModTime}
}
