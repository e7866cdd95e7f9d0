// Package tree is the namespace that a mount and the commands share. It shows a
// source's files, with each container as a directory of tensors and their views.
//
// The package does not depend on FUSE. Nodes are cheap values, made on demand, and the
// catalog does all the caching. Nodes do not change after they are made, so the
// package has no locks. A node holds no open file, but a Handle, a Selection and a
// Snapshot do, and must be closed.
package tree

import (
	"context"
	"fmt"
	"log/slog"
	"path"
	"strings"

	"ndfs/internal/catalog"
	"ndfs/internal/formats"
	"ndfs/internal/spool"
	"ndfs/remote"
)

// Options configure a tree.
type Options struct {
	// Containers are patterns, as for path.Match. A file whose name matches one is a
	// container, in addition to those with the usual endings.
	Containers []string
	// Status, if set, returns the content of the root's .ndfs/status.json. It may be
	// called from several goroutines at once.
	Status func() ([]byte, error)
	// Files makes Root show the source's files as they are, with their tensors only in
	// NAME.d. Resolve still treats containers as directories.
	Files bool
	// Spool, if set, has the files that are being written.
	Spool *spool.Spool
	// Log, if set, is told what a conversion leaves out.
	Log *slog.Logger
}

// Tree shows one file or directory of a catalog. It is safe for concurrent use.
type Tree struct {
	catalog *catalog.Catalog
	root    remote.Info
	rootID  ID
	opts    Options
}

// New returns the tree for root, which must be a recent result of c.Stat. If root is a
// file, it is treated as a container, whatever its name. The catalog must stay open
// while the tree is in use.
func New(c *catalog.Catalog, root remote.Info, opts Options) *Tree {
	return &Tree{catalog: c, root: root, rootID: ID{}.Child(c.URL(root.Path), ""), opts: opts}
}

// Root returns the top directory. It refreshes the modification time, except for a
// remote directory. If that fails, it uses the time that New was given.
func (t *Tree) Root(ctx context.Context) Dir { return t.top(ctx, t.opts.Files) }

func (t *Tree) top(ctx context.Context, files bool) Dir {
	root := t.root
	if t.catalog.Local() || root.Kind == remote.File {
		if now, err := t.catalog.Stat(ctx, root.Path); err == nil {
			root.ModTime, root.Mode = now.ModTime, now.Mode
		}
	}
	switch {
	case root.Kind == remote.File && t.opts.Files:
		return &filteredFolder{folder{Attr: dirAttr(t.rootID, root), tree: t, path: path.Dir(root.Path), files: files}}
	case root.Kind == remote.File:
		return t.containerOf(t.rootID, root)
	}
	top := &folder{tree: t, path: root.Path, files: files}
	top.Attr = top.own(dirAttr(t.rootID, root), root)
	return top
}

// CheckRoot fails if the root is a file that cannot be read as a container.
func (t *Tree) CheckRoot(ctx context.Context) error {
	return t.containerOf(t.rootID, t.root).Check(ctx)
}

// containerOf returns the container for a file that a user named. A shard set's leader
// gives the whole set, unless its own name is a container's name.
func (t *Tree) containerOf(id ID, file remote.Info) *Container {
	_, kind := formats.SetLedBy(path.Base(file.Path))
	isSet := kind != nil && !t.isContainerName(path.Base(file.Path))
	return &Container{Attr: dirAttr(id, file), tree: t, path: file.Path, isSet: isSet, namedByUser: true}
}

// Resolve follows a path from the root. If the path continues after a plain file, that
// file is treated as a container.
func (t *Tree) Resolve(ctx context.Context, name string) (Node, error) {
	var node Node = t.top(ctx, false)
	for step := range strings.SplitSeq(path.Clean("/"+name), "/") {
		if step == "" {
			continue
		}
		dir, ok := AsContainer(node).(Dir)
		if !ok {
			return nil, notFound(fmt.Sprintf("%s: what precedes %q is not a directory", t.catalog.URL(path.Join(t.root.Path, name)), step))
		}
		var err error
		if node, err = dir.Lookup(ctx, step); err != nil {
			return nil, err
		}
	}
	return node, nil
}

// AsContainer returns a plain file as a container. It returns any other node
// unchanged.
func AsContainer(node Node) Node {
	if file, ok := node.(*plainFile); ok {
		return file.tree.containerOf(file.ID.Child("", "container"), file.info)
	}
	return node
}

// AsPlainFile returns a container's source file. For a shard set, it returns the
// leader if the user named that file. It returns any other node unchanged.
func AsPlainFile(ctx context.Context, node Node) (Node, error) {
	if c, ok := node.(*Container); ok && (!c.isSet || c.namedByUser) {
		return c.file(ctx, c.ID, "")
	}
	return node, nil
}

func dirAttr(id ID, info remote.Info) Attr {
	return Attr{ID: id, Kind: KindDir, ModTime: info.ModTime}
}
