package browse

import (
	"context"
	"math"
	"path/filepath"
	"testing"
	"time"

	"ndfs/internal/cache"
	"ndfs/internal/catalog"
	"ndfs/internal/fdconn"
	"ndfs/internal/testkit"
	"ndfs/internal/tree"
	"ndfs/remote/local"
)

// serveModel returns a connection to a tree that holds m.params, with one tensor of 4 MiB.
func serveModel(t *testing.T) *connection {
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
	c := newConnection(ours)
	t.Cleanup(func() {
		c.close()
		<-served
		testkit.Must(t, files.Close())
	})
	return c
}

func TestABadCallIsRefusedAndHarmsNothing(t *testing.T) {
	c := serveModel(t)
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
