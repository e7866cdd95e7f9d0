package tree

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// ownFolder is .ndfs/files for the tree of a single file, or a directory in it.
// It shows that file and those that its container needs, but no neighbours.
type ownFolder struct{ folder }

func (o *ownFolder) Lookup(ctx context.Context, name string) (Node, error) {
	if path.Join(o.path, name) != o.tree.root.Path && !slices.Contains(o.names(ctx), name) {
		return nil, notFound(name)
	}
	return o.own(ctx, name)
}

func (o *ownFolder) own(ctx context.Context, name string) (Node, error) {
	node, err := o.folder.Lookup(ctx, name)
	if inner, ok := node.(*folder); ok {
		node = &ownFolder{*inner}
	}
	return node, err
}

func (o *ownFolder) List(ctx context.Context) (Listing, error) {
	var entries []Entry
	for _, name := range o.names(ctx) {
		node, err := o.own(ctx, name)
		if err == nil {
			entries = append(entries, Entry{name, node})
		} else if !errors.Is(err, fs.ErrNotExist) {
			return Listing{}, err
		}
	}
	return listingOf(entries), nil
}

// names has only the root's own if the container cannot be read.
func (o *ownFolder) names(ctx context.Context) (names []string) {
	paths := []string{o.tree.root.Path}
	if held, err := o.tree.containerOf(o.tree.rootID, o.tree.root).contents(ctx); err == nil {
		for _, file := range held.files() {
			paths = append(paths, file.Path)
		}
	}
	for _, own := range paths {
		if rest, ok := strings.CutPrefix(own, strings.TrimSuffix(o.path, "/")+"/"); ok {
			name, _, _ := strings.Cut(rest, "/")
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
