package control

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
)

// ListenBeside makes a socket that is to replace the live one at an absolute path.
// It has a temporary name until TakeOver.
func ListenBeside(path string, public bool) (*Socket, error) {
	s, err := Listen(temporaryName(path), public)
	if err == nil {
		s.Path = path
	}
	return s, err
}

func temporaryName(beside string) string {
	return filepath.Join(filepath.Dir(beside), ".ndfs-"+rand.Text()[:8])
}

// TakeOver gives the socket its path, at which no connection fails meanwhile, and runs
// next. If that fails, the old socket gets its path back.
func (s *Socket) TakeOver(next func() error) error {
	if s.name == s.Path {
		return next()
	}
	kept := temporaryName(s.Path)
	_ = os.Link(s.Path, kept) // if the old daemon has just ended, there is nothing to keep
	defer os.Remove(kept)
	if err := os.Rename(s.name, s.Path); err != nil {
		return fmt.Errorf("take over the socket: %w", err)
	}
	s.name = s.Path
	err := next()
	if err != nil {
		_ = os.Rename(kept, s.Path)
	}
	return err
}
