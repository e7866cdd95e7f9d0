package tree

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// filteredFolder is .ndfs/files, or the root under Options.Files, or a directory in those,
// when the source is a single file. It shows only that file and the other files of its
// container. The rest of the source's directory is hidden.
type filteredFolder struct{ folder }

func (f *filteredFolder) Lookup(ctx context.Context, name string) (Node, error) {
	source := f.tree.root
	switch isRoot := f.ID == f.tree.rootID; {
	case isRoot && name == metaName:
		return f.tree.metaDirOf(f, f.tree.containerOf(f.ID, source).meta), nil
	case isRoot && name == path.Base(source.Path)+besideEnding:
		return f.tree.containerOf(f.ID.Child(name, "container"), source), nil
	case path.Join(f.path, name) != source.Path && !slices.Contains(f.allowedNames(ctx), name):
		return nil, notFound(name)
	}
	return f.lookupAllowed(ctx, name)
}

// lookupAllowed looks up a name that the caller has already checked. A subdirectory is
// filtered too.
func (f *filteredFolder) lookupAllowed(ctx context.Context, name string) (Node, error) {
	node, err := f.folder.Lookup(ctx, name)
	if inner, ok := node.(*folder); ok {
		node = &filteredFolder{*inner}
	}
	return node, err
}

func (f *filteredFolder) List(ctx context.Context) (Listing, error) {
	var entries []Entry
	for _, name := range f.allowedNames(ctx) {
		node, err := f.lookupAllowed(ctx, name)
		if err == nil {
			entries = append(entries, Entry{name, node})
		} else if !errors.Is(err, fs.ErrNotExist) {
			return Listing{}, err
		}
	}
	return listingOf(entries), nil
}

// allowedNames returns the names that the folder shows, sorted. If the container
// cannot be read, only the root's file is shown.
func (f *filteredFolder) allowedNames(ctx context.Context) (names []string) {
	paths := []string{f.tree.root.Path}
	if current, err := f.tree.containerOf(f.tree.rootID, f.tree.root).contents(ctx); err == nil {
		for _, file := range current.files() {
			paths = append(paths, file.Path)
		}
	}
	for _, allowed := range paths {
		if rest, ok := strings.CutPrefix(allowed, strings.TrimSuffix(f.path, "/")+"/"); ok {
			name, _, _ := strings.Cut(rest, "/")
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
