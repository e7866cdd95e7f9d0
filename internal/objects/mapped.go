package objects

import (
	"context"
	"errors"
	"os"

	"ndfs/internal/extent"
	"ndfs/mmapio"
	"ndfs/remote"
	"ndfs/remote/local"
)

// mappedFile is a local file that is served from its own pages. Each loan retains
// the mapping, and checks before and after that the file was not rewritten.
type mappedFile struct {
	mapping *mmapio.Mapping
	file    remote.Info
}

// MapFile takes over an open local file, and returns it as a source that is also an
// io.Closer. Reads fail once the file's size or time differs from those given.
func MapFile(opened *os.File, file remote.Info) (extent.Source, error) { return mapFile(opened, file) }

func mapFile(opened *os.File, file remote.Info) (source, error) {
	mapping, err := mmapio.Map(opened, file.Size)
	if err != nil {
		return nil, err
	}
	return &mappedFile{mapping, file}, nil
}

func (m *mappedFile) unchanged() error { return local.Unchanged(m.mapping.File(), m.file) }

func (m *mappedFile) Lend(_ context.Context, loan *extent.Loan, off, n int64) error {
	if err := m.mapping.Retain(); err != nil {
		return err
	}
	loan.OnReturn(m.endLoan)
	loan.AddMapped(m.mapping.Bytes()[off:off+n], m.mapping, off)
	return m.unchanged()
}

func (m *mappedFile) endLoan() error { return errors.Join(m.unchanged(), m.mapping.Release()) }

// WillNeed leaves it to the kernel, which reads ahead of faults.
func (*mappedFile) WillNeed(_, _ int64) {}

func (m *mappedFile) Pin(_ context.Context, pins *extent.Pins, off, _ int64) (*os.File, int64, error) {
	if err := m.unchanged(); err != nil {
		return nil, 0, err
	}
	file, err := pins.File(m, m.mapping.Reopen)
	return file, off, err
}

func (m *mappedFile) Close() error { return m.mapping.Release() }
