package objects

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"ndfs/internal/extent"
	"ndfs/remote"
	"ndfs/remote/local"
)

// unmappedFile is a local file that is read with pread. Some file systems refuse
// mappings, such as FUSE with direct I/O.
type unmappedFile struct {
	opened *os.File
	file   remote.Info
}

// ReadAt implements io.ReaderAt.
func (u *unmappedFile) ReadAt(p []byte, off int64) (int, error) {
	n, err := u.opened.ReadAt(p, off)
	if changed := u.unchanged(); changed != nil {
		return 0, changed
	}
	return n, err
}

func (u *unmappedFile) unchanged() error { return local.Unchanged(u.opened, u.file) }

func (u *unmappedFile) Lend(_ context.Context, loan *extent.Loan, off, n int64) error {
	_, err := u.ReadAt(loan.Buffer(n), off)
	if errors.Is(err, io.EOF) {
		return &fs.PathError{Op: "read", Path: u.file.Path, Err: io.ErrUnexpectedEOF}
	}
	return err
}

func (*unmappedFile) WillNeed(_, _ int64) {}

func (*unmappedFile) Pin(context.Context, *extent.Pins, int64, int64) (*os.File, int64, error) {
	return nil, 0, extent.ErrNotShareable
}

func (u *unmappedFile) Close() error { return u.opened.Close() }
