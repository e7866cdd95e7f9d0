package browse

import (
	"context"

	"ndfs/internal/archive"
	"ndfs/internal/export"
	"ndfs/internal/tree"
	"ndfs/internal/view"
)

// directCheckpoint is a Checkpoint whose bytes this process reads by itself.
type directCheckpoint struct {
	selection *tree.Selection
	summary   Summary
	verify    func(ctx context.Context, progress func(n int64)) error
}

func fromSelection(s *tree.Selection, index tree.Description) *directCheckpoint {
	c := &directCheckpoint{selection: s, summary: Summary{Index: index, Version: s.Version, Whole: s.Whole, Metadata: s.Metadata}}
	c.verify = c.readTensors
	return c
}

func fromSnapshot(s *tree.Snapshot) *directCheckpoint {
	c := fromSelection(s.Selection, s.Description)
	c.verify, c.summary.Checksums = s.Verify, s.Checksums
	for _, file := range s.Files {
		c.summary.Files = append(c.summary.Files, StoredFile{tree.Origin(file), file.Stat().Size})
	}
	return c
}

// FromContents returns tensors that are in no tree, such as those of a stream, as a
// Checkpoint. They must all have the same locator. check becomes its Check.
func FromContents(format string, contents export.Contents, check func() error) Checkpoint {
	s := &tree.Selection{Format: format, Named: contents.Named, Whole: true, Metadata: contents.Metadata, Check: check, Close: func() {}}
	for _, t := range contents.Tensors {
		s.Tensors, s.Locate = append(s.Tensors, tree.Selected{Name: t.Name, View: t.View}), t.Locate
	}
	return fromSelection(s, s.Describe(""))
}

func (c *directCheckpoint) Summary() *Summary { return &c.summary }
func (c *directCheckpoint) Check() error      { return c.selection.Check() }
func (c *directCheckpoint) Close()            { c.selection.Close() }

func (c *directCheckpoint) View(position int, ops []string) (view.View, view.Locator, error) {
	v, err := apply(c.selection.Tensors[position].View, ops)
	return v, c.selection.Locate, err
}

func (c *directCheckpoint) Verify(ctx context.Context, progress func(n int64)) error {
	return c.verify(ctx, progress)
}

// readTensors verifies a checkpoint that has no files of its own.
func (c *directCheckpoint) readTensors(ctx context.Context, progress func(n int64)) error {
	for _, t := range c.selection.Tensors {
		elements, err := t.View.Open(view.Raw, c.selection.Locate)
		if err == nil {
			_, err = archive.CRC32(ctx, elements, progress)
		}
		if err != nil {
			return err
		}
	}
	return c.Check()
}
