package tree

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"ndfs/internal/errkind"
	"ndfs/internal/formats"
	"ndfs/remote"
)

// besideEnding follows a file's name in that of the unlisted directory of its tensors.
const besideEnding = ".d"

// fileBeside returns NAME for NAME.d.
func fileBeside(name string) (fileName string, ok bool) {
	fileName, ok = strings.CutSuffix(name, besideEnding)
	return fileName, ok && fileName != "" && fileName != "." && fileName != ".."
}

// findBeside returns the directory NAME.d of the file or shard set NAME, or nil if there is
// neither. A file that is meant to be a container has one even if it is damaged, so that
// .ndfs/error can say how. Any other file has one only if it can be read.
func (f *folder) findBeside(ctx context.Context, name string) (Node, error) {
	fileName, ok := fileBeside(name)
	if !ok {
		return nil, nil
	}
	info, err := f.tree.catalog.StatFile(ctx, path.Join(f.path, fileName))
	if errors.Is(err, fs.ErrNotExist) {
		return f.findSet(ctx, name, fileName)
	} else if err != nil {
		return nil, err
	}
	container := f.tree.containerOf(f.ID.Child(name, "container"), info)
	container.absent = path.Join(f.path, name)
	if meant, err := f.isMeantAsContainer(ctx, info, container.isSet); err != nil {
		return nil, unreadable(err)
	} else if meant {
		return container, nil
	}
	if err := container.Check(ctx); errkind.IsFormatError(err) {
		return nil, impossible(name, errors.New(err.Error()))
	} else if err != nil {
		return nil, err
	}
	return container, nil
}

func (f *folder) isMeantAsContainer(ctx context.Context, info remote.Info, isSet bool) (bool, error) {
	switch name := path.Base(info.Path); {
	case f.tree.isContainerName(name) || formats.HasFileEnding(name):
		return true, nil
	case isSet:
		return f.tree.catalog.LeadsSet(ctx, info)
	}
	return f.tree.catalog.IsContainer(ctx, info)
}
