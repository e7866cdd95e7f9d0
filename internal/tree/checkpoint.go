package tree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"ndfs/internal/errkind"
	"ndfs/internal/formats"
)

// checkpointNames are what a folder stands for, in order of preference.
var checkpointNames = []string{"model.safetensors", "pytorch_model.bin", "dcp"}

// maxCandidates is how many names an error lists.
const maxCandidates = 10

// CheckpointOf returns the container that a folder stands for where one container is
// wanted. That is the first of checkpointNames that it has, or else its only container.
// Otherwise the error lists the candidates, and wraps syscall.EISDIR. Any node but a
// folder is returned unchanged.
func CheckpointOf(ctx context.Context, node Node) (Node, error) {
	dir, ok := node.(*folder)
	if !ok {
		return node, nil
	}
	f := *dir
	f.raw = false
	for _, name := range checkpointNames {
		child, err := f.Lookup(ctx, name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		// A file of such a name is meant even if it is damaged, and its error says how.
		if container, ok := AsContainer(child).(*Container); ok && (name != "dcp" || container.isSet) {
			return container, nil
		}
	}
	found, err := f.candidates(ctx)
	if err != nil {
		return nil, err
	}
	if len(found) == 1 {
		return found[0].Node, nil
	}
	return nil, errkind.Mark(fmt.Errorf("%s %s", f.tree.catalog.URL(f.path), describeCandidates(found)), syscall.EISDIR)
}

// candidates returns the folder's containers, without the shards of its sets.
func (f *folder) candidates(ctx context.Context) (found []Entry, err error) {
	listing, err := f.List(ctx)
	if err != nil {
		return nil, err
	}
	shards, names := make(map[string]bool), make([]string, listing.Len)
	for i := range listing.Len {
		entry := listing.At(i)
		if names[i] = entry.Name; entry.Node == nil {
			if entry.Node, err = f.Lookup(ctx, entry.Name); err != nil {
				return nil, err
			}
		}
		if formats.HasFileEnding(entry.Name) {
			entry.Node = AsContainer(entry.Node)
		}
		container, ok := entry.Node.(*Container)
		if !ok {
			continue
		}
		if found = append(found, entry); container.isSet {
			current, err := container.contents(ctx)
			if err != nil {
				return nil, err
			}
			for _, file := range current.files() {
				shards[file.Path] = true
			}
		}
	}
	// Otherwise something saved beside the weights, such as a scheduler, could pass for them.
	if err := formats.CheckFinished(names); err != nil {
		return nil, errkind.Mark(fmt.Errorf("%s is a folder, and %s", f.tree.catalog.URL(f.path), err.Error()), syscall.EISDIR)
	}
	return slices.DeleteFunc(found, func(entry Entry) bool {
		container := entry.Node.(*Container)
		return !container.isSet && shards[container.path]
	}), nil
}

func describeCandidates(found []Entry) string {
	if len(found) == 0 {
		return "is a folder with no checkpoint in it; name a container, or the folder that holds one"
	}
	var names []string
	for _, entry := range found[:min(len(found), maxCandidates)] {
		names = append(names, entry.Name)
	}
	if more := len(found) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return fmt.Sprintf("is a folder of %d containers; name one of them: %s", len(found), strings.Join(names, ", "))
}

// checkpointDir returns the folder's .ndfs/checkpoint.
func (f *folder) checkpointDir(ctx context.Context, parent ID) (Node, error) {
	node, err := CheckpointOf(ctx, f)
	if errors.Is(err, syscall.EISDIR) {
		return nil, impossible(checkpointName, errors.New(err.Error()))
	} else if err != nil {
		return nil, err
	}
	container := *node.(*Container)
	container.ID, container.namedByUser = parent.Child(checkpointName, container.path), false
	return &container, nil
}
