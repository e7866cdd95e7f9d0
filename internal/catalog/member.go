package catalog

import (
	"context"
	"os"

	"ndfs/internal/extent"
)

// zipHeaderSlack covers a usual local header, beyond the member's name.
const zipHeaderSlack = 256

// storedBytes returns a member as it lies in its file, without reading anything.
func (ix *Index) storedBytes(position int32, file extent.Extent) extent.Extent {
	return extent.Extent{Source: &storedMember{ix, position, file}, Length: ix.Members[position].StoredSize}
}

// storedMember finds where its bytes start when they are first needed.
type storedMember struct {
	index    *Index
	position int32
	file     extent.Extent
}

func (m *storedMember) locate(ctx context.Context) (extent.Extent, error) {
	member, known := &m.index.Members[m.position], &m.index.starts[m.position]
	if known.Load() == 0 {
		start, err := member.Locate(m.file.Reader(ctx), m.file.Length)
		if err != nil {
			return extent.Extent{}, m.index.catalog.blame(m.index.Files[member.File], err)
		}
		known.Store(start + 1)
	}
	return m.file.Slice(known.Load()-1, member.StoredSize), nil
}

func (m *storedMember) Lend(ctx context.Context, loan *extent.Loan, off, n int64) error {
	stored, err := m.locate(ctx)
	if err != nil {
		return err
	}
	return stored.Lend(ctx, loan, off, n)
}

func (m *storedMember) WillNeed(off, n int64) {
	if start := m.index.starts[m.position].Load(); start > 0 {
		m.file.WillNeed(start-1+off, n)
		return
	}
	member := &m.index.Members[m.position]
	header := int64(len(member.Name)) + zipHeaderSlack
	if off > header {
		m.file.WillNeed(member.Offset, header)
	} else {
		off, n = 0, off+n
	}
	m.file.WillNeed(member.Offset+off, header+n)
}

func (m *storedMember) Pin(ctx context.Context, pins *extent.Pins, off, n int64) (*os.File, int64, error) {
	stored, err := m.locate(ctx)
	if err != nil {
		return nil, 0, err
	}
	return stored.Slice(off, n).Pin(ctx, pins)
}
