package tree

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"ndfs/internal/catalog"
	"ndfs/internal/formats"
	"ndfs/internal/objects"
	"ndfs/internal/spool"
	"ndfs/remote"
)

// folder is a directory of the source.
type folder struct {
	Attr
	tree *Tree
	path string
	// files is true if containers are plain files, and no shard sets are added.
	files bool
	// raw is also true under .ndfs/files. There, not even NAME.d or .ndfs are added.
	raw bool
}

func (f *folder) Lookup(ctx context.Context, name string) (Node, error) {
	if name == metaName && !f.raw {
		return f.tree.metaDirOf(f, f.meta), nil
	}
	if spooled := f.findSpooled(name); spooled != nil {
		return spooled, nil
	}
	if fileName, ok := fileBeside(name); ok && f.files && !f.raw {
		f.tree.catalog.ExpectStat(path.Join(f.path, fileName)) // saves findBeside a round trip
	}
	info, err := f.tree.catalog.Stat(ctx, path.Join(f.path, name))
	if errors.Is(err, fs.ErrNotExist) && !f.files {
		if set, err := f.findSet(ctx, name, name); set != nil || err != nil {
			return set, err
		}
	}
	if errors.Is(err, fs.ErrNotExist) && !f.raw {
		if beside, err := f.findBeside(ctx, name); beside != nil || err != nil {
			return beside, err
		}
	}
	if err != nil {
		return nil, err
	}
	return f.child(ctx, info)
}

func (f *folder) child(ctx context.Context, info remote.Info) (Node, error) {
	name := path.Base(info.Path)
	switch info.Kind {
	case remote.Dir:
		return f.subfolder(info), nil
	case remote.Link:
		attr := Attr{ID: f.ID.Child(name, "link to "+info.Target), Kind: KindLink, Size: int64(len(info.Target)), ModTime: info.ModTime}
		return Link{f.own(attr, remote.Info{}), info.Target}, nil
	}
	isContainer := !f.files && f.tree.isContainerName(name)
	if f.needsProbe(info) {
		var err error
		// An archived file is shown as a plain one, so that only reading it fails.
		if isContainer, err = f.tree.catalog.IsContainer(ctx, info); err != nil && !errors.Is(err, remote.ErrArchived) {
			return nil, unreadable(err)
		}
	}
	if isContainer {
		return &Container{Attr: dirAttr(f.ID.Child(name, "container"), info), tree: f.tree, path: info.Path}, nil
	}
	file := f.tree.plain(f.ID, name, info)
	file.Attr = f.own(file.Attr, info)
	return file, nil
}

func (f *folder) subfolder(info remote.Info) *folder {
	inner := *f
	inner.Attr, inner.path = f.own(dirAttr(f.ID.Child(path.Base(info.Path), "folder"), info), info), info.Path
	return &inner
}

// needsProbe reports whether the file's first bytes must be read to tell if it is a
// container. That is so when other kinds of file use the same ending.
func (f *folder) needsProbe(info remote.Info) bool {
	return !f.files && info.Kind == remote.File && formats.HasSharedEnding(info.Path) && !f.tree.isContainerName(path.Base(info.Path))
}

// findSet returns a shard set as the entry with a name, or nil if there is no such set.
func (f *folder) findSet(ctx context.Context, name, setName string) (Node, error) {
	infos, err := f.tree.catalog.Leaders(ctx, f.path, setName)
	if err != nil {
		return nil, err
	}
	for _, info := range infos {
		if set, err := f.setLedBy(ctx, name, info); set != nil || err != nil {
			return set, err
		}
	}
	return nil, nil
}

// setLedBy returns the shard set of a leader, or nil if the file leads no set.
func (f *folder) setLedBy(ctx context.Context, name string, leader remote.Info) (Node, error) {
	if leads, err := f.tree.catalog.LeadsSet(ctx, leader); errors.Is(err, remote.ErrArchived) {
		return nil, nil
	} else if !leads {
		return nil, unreadable(err)
	}
	return &Container{Attr: dirAttr(f.ID.Child(name, "set led by "+leader.Path), leader), tree: f.tree, path: leader.Path, isSet: true}, nil
}

// List probes files in parallel, because each probe may be a request to the store. If
// a probe fails, the name is listed without a node, so that a later lookup tries
// again.
func (f *folder) List(ctx context.Context) (Listing, error) {
	// The spool comes first, since a file leaves it only once the store has it.
	spooled, isHeld := f.listSpooled()
	infos, err := f.tree.catalog.List(ctx, f.path)
	if err != nil && (!isHeld || !errors.Is(err, fs.ErrNotExist)) {
		return Listing{}, err
	}
	if !f.raw {
		if _, hidden := objects.Find(infos, path.Join(f.path, metaName)); hidden {
			infos = slices.DeleteFunc(slices.Clone(infos), func(info remote.Info) bool { return path.Base(info.Path) == metaName })
		}
	}
	if f.spool() != nil {
		infos = slices.DeleteFunc(slices.Clone(infos), spool.IsTemporary)
	}
	entries, sets := make([]Entry, len(infos)), make([]Entry, len(infos))
	var probes errgroup.Group
	probes.SetLimit(catalog.Parallelism)
	for i, info := range infos {
		entries[i].Name = path.Base(info.Path)
		describe := func() error {
			entries[i].Node, _ = f.child(ctx, info)
			return nil
		}
		if f.needsProbe(info) {
			probes.Go(describe)
		} else {
			_ = describe()
		}
		if name, ok := f.setName(infos, info); ok {
			probes.Go(func() error {
				set, _ := f.setLedBy(ctx, name, info)
				sets[i] = Entry{name, set}
				return nil
			})
		}
	}
	_ = probes.Wait()
	return listingOf(withOthers(entries, append(spooled, sets...))), context.Cause(ctx)
}

// setName returns the name of the shard set that a file may lead. It reports false if
// there is no such name, or if a real entry already has it.
func (f *folder) setName(listing []remote.Info, info remote.Info) (string, bool) {
	name, kind := formats.SetLedBy(path.Base(info.Path))
	if kind == nil || f.files || info.Kind != remote.File || name == metaName || name == "." || name == ".." {
		return "", false
	}
	_, taken := objects.Find(listing, path.Join(f.path, name))
	return name, !taken
}

// withOthers merges others, in any order, into the sorted entries. Of two with the same name
// it keeps the first of the others. It leaves out those that have no node.
func withOthers(entries, others []Entry) []Entry {
	if others = slices.DeleteFunc(others, func(other Entry) bool { return other.Node == nil }); len(others) == 0 {
		return entries
	}
	entries = append(others, entries...)
	slices.SortStableFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(entries, func(a, b Entry) bool { return a.Name == b.Name })
}

// meta looks up a name in the folder's .ndfs.
func (f *folder) meta(ctx context.Context, parent ID, name string) (Node, error) {
	if name == checkpointName {
		interpreted := *f
		interpreted.files = false
		return interpreted.checkpointDir(ctx, parent)
	}
	if name != filesName {
		return nil, notFound(f.tree.catalog.URL(path.Join(f.path, metaName, name)))
	}
	raw := *f
	raw.Attr, raw.files, raw.raw = Attr{ID: parent.Child(name, ""), Kind: KindDir, ModTime: f.ModTime}, true, true
	return &raw, nil
}
