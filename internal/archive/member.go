// Package archive finds, decodes and checks the members of a file, such as a zip.
// It is given the archive as an extent, and opens no file.
package archive

import (
	"bytes"
	"context"
	"os"
	"sync/atomic"

	"ndfs/format"
	"ndfs/internal/errkind"
	"ndfs/internal/extent"
)

// zipHeaderSlack covers a usual local header, beyond the member's name.
const zipHeaderSlack = 256

// Member is a member together with the bytes of its archive. It is valid for as
// long as those are.
type Member struct {
	*format.Member
	// URL names the archive in errors.
	URL     string
	Archive extent.Extent
	// Start remembers where the member's bytes begin. Finding that takes a read, so
	// all users of one version of the archive share it.
	Start *Start
}

// Start holds an offset plus one. The zero value means that it is not known yet.
type Start struct{ plusOne atomic.Int64 }

// Stored returns the member as it lies in the archive. It reads nothing.
func (m Member) Stored() extent.Extent {
	if !m.ZipHeader {
		return m.Archive.Slice(m.Offset, m.StoredSize)
	}
	return extent.Extent{Source: &storedMember{m}, Length: m.StoredSize}
}

// Unkept returns the decoded bytes of a small member. Each read decodes all of it.
func (m Member) Unkept() extent.Extent {
	return extent.Computed(m.Size, func(ctx context.Context, p []byte, off int64) error {
		var all bytes.Buffer
		err := m.Inflater().Fetch(ctx, &all, 0, m.Size)
		if err == nil {
			copy(p, all.Bytes()[off:])
		}
		return err
	}, func(_, _ int64) { m.Stored().WillNeed(0, m.StoredSize) })
}

// storedMember reads the member's local header when its bytes are first needed.
type storedMember struct{ Member }

func (m *storedMember) locate(ctx context.Context) (extent.Extent, error) {
	if m.Start.plusOne.Load() == 0 {
		start, err := m.Locate(m.Archive.Reader(ctx), m.Archive.Length)
		if err != nil {
			return extent.Extent{}, errkind.WithFileName(m.URL, err)
		}
		m.Start.plusOne.Store(start + 1)
	}
	return m.Archive.Slice(m.Start.plusOne.Load()-1, m.StoredSize), nil
}

func (m *storedMember) Lend(ctx context.Context, loan *extent.Loan, off, n int64) error {
	stored, err := m.locate(ctx)
	if err != nil {
		return err
	}
	return stored.Lend(ctx, loan, off, n)
}

// WillNeed must not wait, so before the start is known it announces the local
// header too, and a little more than the range.
func (m *storedMember) WillNeed(off, n int64) {
	if start := m.Start.plusOne.Load(); start > 0 {
		m.Archive.WillNeed(start-1+off, n)
		return
	}
	header := int64(len(m.Name)) + zipHeaderSlack
	if off > header {
		m.Archive.WillNeed(m.Offset, header)
	} else {
		off, n = 0, off+n
	}
	m.Archive.WillNeed(m.Offset+off, header+n)
}

func (m *storedMember) Pin(ctx context.Context, pins *extent.Pins, off, n int64) (*os.File, int64, error) {
	stored, err := m.locate(ctx)
	if err != nil {
		return nil, 0, err
	}
	return stored.Slice(off, n).Pin(ctx, pins)
}
