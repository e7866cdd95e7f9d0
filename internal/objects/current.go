package objects

import (
	"context"
	"fmt"
	"io/fs"

	"ndfs/remote"
)

// CurrentFile is StatFile for a caller to whom an older version would do harm. It always
// asks the store, and fails during an outage.
func (s *Store) CurrentFile(ctx context.Context, name string) (remote.Info, error) {
	if s.Local() {
		return s.StatFile(ctx, name)
	}
	s.Invalidate()
	file, err := s.stats.get(ctx, name, answer[remote.Info]{})
	if err == nil && file.Kind != remote.File {
		err = fmt.Errorf("%s is not a file: %w", s.URL(name), fs.ErrNotExist)
	}
	return file, err
}
