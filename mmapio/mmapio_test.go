package mmapio_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/mmapio"
)

func TestTheLastReferenceClosesTheFile(t *testing.T) {
	for _, content := range []string{"", "mapped"} {
		path := filepath.Join(t.TempDir(), "file")
		testkit.WriteFile(t, path, []byte(content))
		file, err := os.Open(path)
		testkit.Must(t, err)
		m, err := mmapio.Map(file, int64(len(content)))
		testkit.Must(t, errors.Join(err, os.Remove(path), m.Retain(), m.Release()))

		again, err := m.Reopen()
		testkit.Must(t, err)
		if read, err := io.ReadAll(again); string(read) != content || string(m.Bytes()) != content {
			t.Errorf("mapped %q and reopened %q, want %q: %v", m.Bytes(), read, content, err)
		}
		testkit.Must(t, errors.Join(again.Close(), m.Release()))
		if _, err := file.Stat(); !errors.Is(err, os.ErrClosed) || m.Retain() == nil {
			t.Errorf("still usable after the last release: %v", err)
		}
	}
}
