package catalog

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"ndfs/format"
	"ndfs/internal/linkpath"
	"ndfs/remote"
)

// LeadsOut is in the message of checkConfined, by which a client of a mount knows it.
const LeadsOut = "leads out of the model's folder"

// checkConfined refuses a local file of dir that a link takes out of dir. A model from a
// stranger could otherwise show any of the user's files as its tensors.
func (c *Catalog) checkConfined(ctx context.Context, dir string, file remote.Info) error {
	realDir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	target, err := filepath.EvalSymlinks(file.Path)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(append(hubStores(realDir), realDir), func(allowed string) bool { return linkpath.Within(target, allowed) }) {
		return fmt.Errorf("data file %s %s, to %s; put the file itself there: %w", file.Path, LeadsOut, target, format.ErrUnsupported)
	}
	// The link may have led elsewhere when the version was taken.
	now, err := c.StatFile(ctx, target)
	if err == nil && now.Version != file.Version {
		err = fmt.Errorf("%s: %w", file.Path, remote.ErrChanged)
	}
	return err
}

// hubStores returns where a Hugging Face cache keeps the files of a folder within
// CACHE/REPOSITORY/snapshots: in the repository's blobs, or in those of the whole cache.
func hubStores(dir string) []string {
	for ; dir != "/"; dir = path.Dir(dir) {
		if matched, _ := path.Match("*--*", path.Base(path.Dir(dir))); matched && path.Base(dir) == "snapshots" {
			return []string{path.Join(dir, "../blobs"), path.Join(dir, "../../blobs")}
		}
	}
	return nil
}
