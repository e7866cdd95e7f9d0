package objects

import (
	"testing"

	"ndfs/internal/testkit"
	"ndfs/remote"
)

func TestAnEditClosesOnlyItsOwnIdleVersions(t *testing.T) {
	withOneFile(t, func(t *testing.T, s *Store, _ *oneFile, _ func(string, int64)) {
		idle, used, other := remote.Info{Path: "/f", Version: "1"}, remote.Info{Path: "/f", Version: "2"}, remote.Info{Path: "/f2"}
		for _, file := range []remote.Info{idle, used, other} {
			object, err := s.Open(file)
			if testkit.Must(t, err); file.Version == used.Version {
				defer object.Close()
			} else {
				object.Close()
			}
		}
		s.Edited("/f")
		if open := s.sources.open; len(open) != 2 || open[Key(idle)] != nil {
			t.Errorf("these are open: %v", open)
		}
	})
}
