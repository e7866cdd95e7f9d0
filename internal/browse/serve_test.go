package browse

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"ndfs/internal/cache"
	"ndfs/internal/catalog"
	"ndfs/internal/fdconn"
	"ndfs/internal/testkit"
	"ndfs/internal/tree"
	"ndfs/internal/view"
	"ndfs/remote"
	"ndfs/remote/local"
)

// serveModel returns a connection to a tree that holds m.params, with one tensor of 4 MiB.
func serveModel(t *testing.T) (c *connection, model string) {
	dir := t.TempDir()
	testkit.WriteParams(t, filepath.Join(dir, "m.params"), testkit.Arrays(1, 1<<20)...)
	files := catalog.New(local.Store{}, cache.New(t.TempDir(), 0), catalog.Options{})
	root, err := files.Stat(t.Context(), dir)
	testkit.Must(t, err)
	ours, file, err := fdconn.Pair()
	testkit.Must(t, err)
	theirs, err := fdconn.FromFile(file)
	testkit.Must(t, err)
	served := make(chan struct{})
	go func() {
		defer close(served)
		Serve(t.Context(), theirs, ServeOptions{Tree: tree.New(files, root, tree.Options{}), Report: func(context.Context, string, string, time.Duration, error) {}})
	}()
	c = newConnection(ours)
	t.Cleanup(func() {
		c.close()
		<-served
		testkit.Must(t, files.Close())
	})
	return c, filepath.Join(dir, "m.params")
}

func TestABadCallIsRefusedAndHarmsNothing(t *testing.T) {
	c, _ := serveModel(t)
	refuses := func(request call, phrase string) {
		t.Helper()
		_, err := c.call(request, nil)
		if err == nil {
			t.Fatalf("%+v was accepted", request)
		}
		testkit.Contains(t, err.Error(), phrase)
	}
	open := call{Op: opOpen, Path: []byte("m.params")}
	refuses(call{Op: opRead, Length: 1}, "nothing is open")
	refuses(call{Op: opVerify}, "no checkpoint is open")
	refuses(call{Op: opLayOut}, "no checkpoint is open")
	refuses(call{Op: "dance"}, "unknown call")
	_, err := c.call(open, new(opened))
	testkit.Must(t, err)

	refuses(open, "only one path")
	refuses(call{Op: opRead, Item: item{Position: 1}, Length: 1}, "no tensor has the position 1")
	refuses(call{Op: opRead, Item: item{Position: -1}, Length: 1}, "no tensor has the position -1")
	refuses(call{Op: opRead, Item: item{Ops: "1,2"}, Length: 1}, "@1,2")
	refuses(call{Op: opRead, Offset: 4 << 20, Length: 1}, "outside")
	refuses(call{Op: opRead, Offset: -1, Length: 1}, "outside")
	refuses(call{Op: opRead, Offset: math.MaxInt64, Length: 1}, "outside")
	refuses(call{Op: opRead, Length: -1}, "outside")
	refuses(call{Op: opRead, Length: slotBytes + 1}, "do not fit")
	refuses(call{Op: opRead, Length: 1, Slot: slots}, "do not fit")
	refuses(call{Op: opRead, Length: 1, Slot: -1}, "do not fit")
	testkit.Must(t, c.read(t.Context(), item{}, make([]byte, slotBytes), 3<<20))
}

func TestTensorsOfALocalSourceAreMappedAndStillChecked(t *testing.T) {
	c, file := serveModel(t)
	k := &remoteCheckpoint{connection: c, name: "m.params"}
	_, err := c.call(call{Op: opOpen, Path: []byte("m.params")}, &k.opened)
	testkit.Must(t, err)
	defer k.Close()
	v, locate, err := k.View(0, []string{"1:"})
	testkit.Must(t, err)
	elements, err := v.Open(view.Raw, locate)
	testkit.Must(t, err)
	want := make([]byte, 64)
	testkit.Must(t, c.read(t.Context(), item{Ops: "1:"}, want, 0))

	c.conn.Close() // so only a mapping can serve it
	got := make([]byte, len(want))
	testkit.Must(t, elements.ReadFull(t.Context(), got, 0))
	if !bytes.Equal(got, want) {
		t.Errorf("the mapping has %x, and the daemon %x", got, want)
	}
	testkit.Must(t, os.Truncate(file, 1<<20))
	if err := elements.ReadFull(t.Context(), got, 2<<20); !errors.Is(err, remote.ErrChanged) {
		t.Errorf("a read of a truncated file gave %v", err)
	}
}
