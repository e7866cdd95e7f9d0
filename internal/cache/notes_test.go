package cache

import (
	"fmt"
	"testing"
)

func TestNotesOutliveTheirProcessAndStayUnderTheLimit(t *testing.T) {
	const limit = 2 << 20
	dir := t.TempDir()
	first, second := New(dir, limit), New(dir, limit)
	defer first.Close()
	defer second.Close()
	for _, value := range []string{"a longer value", "short"} {
		if first.Notes().SetNote("key", []byte(value)); string(second.Notes().Note("key")) != value {
			t.Fatalf("read %q, want %q", second.Notes().Note("key"), value)
		}
	}
	for i := range 40 {
		first.Notes().SetNote(fmt.Sprint(i), make([]byte, 100<<10))
	}
	if used := first.Stats().Bytes; used > limit || first.Notes().Note("0") != nil || first.Notes().Note("39") == nil {
		t.Errorf("%d bytes are used, or the wrong notes are kept", used)
	}
}
