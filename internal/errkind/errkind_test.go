package errkind

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"testing"

	"ndfs/format"
	"ndfs/remote"
)

func TestEveryKindSurvivesItsName(t *testing.T) {
	for _, kind := range kinds {
		sent := fmt.Errorf("model.pt: %w", kind.Sentinel)
		got := Restore(sent.Error(), Of(sent).Name)
		if !errors.Is(got, kind.Sentinel) || got.Error() != sent.Error() || Of(got) != kind {
			t.Errorf("%s came back as %q, of kind %+v", kind.Name, got, Of(got))
		}
	}
	if got := Of(Restore("new", "a kind of a later release")); got != (Kind{}) {
		t.Errorf("an unknown name gives %+v", got)
	}
}

func TestTheFirstKindWins(t *testing.T) {
	for want, err := range map[syscall.Errno]error{
		syscall.ESTALE: Mark(syscall.ENOENT, remote.ErrChanged),
		syscall.ENOENT: Mark(format.ErrUnsupported, fs.ErrNotExist),
		syscall.EACCES: &fs.PathError{Op: "open", Path: "a", Err: syscall.EPERM},
		syscall.EINVAL: Invalidf("no"),
		0:              errors.New("plain"),
	} {
		if got := Of(err).Errno; got != want {
			t.Errorf("%v has errno %d, want %d", err, got, want)
		}
	}
}

func TestAPanicBecomesAnError(t *testing.T) {
	if err := CatchPanic(func() error { panic("broken") }); !errors.Is(err, ErrInternal) {
		t.Errorf("got %v", err)
	}
}
