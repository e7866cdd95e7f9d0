package fs

import (
	"runtime"
	"testing"
	"weak"

	"ndfs/internal/tree"
)

type testDir struct{ tree.Dir }

func (testDir) Stat() tree.Attr { return tree.Attr{Kind: tree.KindDir} }

func TestAnInodeDoesNotKeepItsFileInMemory(t *testing.T) {
	table, file := newInodes(testDir{}), &tree.TensorFile{Attr: tree.Attr{ID: tree.ID{9}}}
	kept := weak.Make(file)
	number := table.addLookup(table.get(1), "w.npy", file)
	if runtime.GC(); kept.Value() != nil || table.get(number) == nil {
		t.Error("the inode keeps the file, and so its index")
	}
}
