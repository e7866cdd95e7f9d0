package tree

import (
	"context"

	"ndfs/format"
)

// Snapshot is one version of a whole container. The caller must call Close.
type Snapshot struct {
	// Selection has no tensors if the container holds records.
	*Selection
	Description Description
	// Files are the container's files, as plain files.
	Files []File
	// Checksums is the number of checksums that Verify checks.
	Checksums int
	// Verify reads all the files, calls progress after each piece, and checks
	// whatever the format allows.
	Verify func(ctx context.Context, progress func(n int64)) error
}

// Snapshot returns the current version. It opens all the files before it returns, so a
// local file stays readable even if a rename replaces it later.
func (c *Container) Snapshot(ctx context.Context) (*Snapshot, error) {
	current, err := c.contents(ctx)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Description: current.describe(), Verify: current.verify}
	switch current := current.(type) {
	case *tensors:
		if s.Selection, err = current.selectByName(nil); err != nil {
			return nil, err
		}
		s.Checksums = current.index.Checksums()
	case *records:
		reader := current.index.Open()
		s.Selection = &Selection{
			URL: c.URL(), Version: current.index.Version, Format: current.index.Format, Named: current.index.Named, Whole: true,
			Locate: reader.Locate, Check: reader.Check, Close: reader.Close,
		}
	}
	for i, info := range current.files() {
		s.Locate(format.Span{File: int32(i)}) // opens the file
		s.Files = append(s.Files, c.tree.plain(c.ID, info.Path, info))
	}
	return s, nil
}
