package tree

import (
	"context"

	"ndfs/format"
)

// Snapshot is one version of a whole container. The caller closes its Selection.
type Snapshot struct {
	// Selection has no tensors if the container holds records.
	*Selection
	Description Description
	// Files are the container's files, as plain files.
	Files []File
	// Checksums counts those that Verify checks.
	Checksums int
	// Verify reads all the files, calls progress after each piece, and checks
	// whatever the format allows.
	Verify func(ctx context.Context, progress func(n int64)) error
}

// Snapshot returns the current version. It opens every file at once, so that a
// local one can still be read after another has been renamed over it.
func (c *Container) Snapshot(ctx context.Context) (*Snapshot, error) {
	held, err := c.contents(ctx)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Description: held.describe(), Verify: held.verify}
	switch held := held.(type) {
	case *tensors:
		if s.Selection, err = held.choose(nil); err != nil {
			return nil, err
		}
		s.Checksums = held.index.Checksums()
	case *records:
		reader := held.index.Open()
		s.Selection = &Selection{
			URL: c.URL(), Version: held.index.Version, Format: held.index.Format, Named: held.index.Named, Whole: true,
			Locate: reader.Locate, Check: reader.Check, Close: reader.Close,
		}
	}
	for i, info := range held.files() {
		s.Locate(format.Span{File: int32(i)})
		s.Files = append(s.Files, c.tree.plain(c.ID, info.Path, info))
	}
	return s, nil
}
