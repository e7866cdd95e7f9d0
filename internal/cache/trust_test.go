package cache

import (
	"testing"

	"ndfs/internal/testkit"
)

// trusting returns an object whose blocks are all served without a check.
func trusting(t testing.TB, f opened) opened {
	all := span{0, f.layout.blocks()}
	testkit.Must(t, f.check(Keeping(t.Context()), 0, int64(len(f.data))))
	flush(f.cache)
	testkit.Must(t, f.entry().requireTrusted(all))
	return f
}

func TestABlockThatAnotherProcessWroteAnewIsCheckedAgain(t *testing.T) {
	for name, afterEviction := range map[string]func(f opened){
		"evicted": func(opened) {},
		"the evictor died before it cleared the stamp": func(f opened) {
			overwrite(t, f, f.layout.stampAt(1), []byte("any time"))
		},
	} {
		for _, whole := range []bool{false, true} {
			dir, o := t.TempDir(), newOrigin(0, 2*mib)
			o.whole = whole
			f := trusting(t, o.in(t, process(t, dir, 64*mib)))
			other := o.in(t, process(t, dir, 64*mib))
			_, err := other.cache.space.evict(0)
			testkit.Must(t, err)
			afterEviction(other)
			if n := o.fetched(func() { other.checkAll(t) }); n != 2*mib {
				t.Fatalf("%s: only %d bytes were evicted", name, n)
			}
			overwrite(t, other, mib, make([]byte, 4096)) // the disk lost that write
			if err := f.check(t.Context(), 0, 2*mib); err != nil {
				t.Errorf("%s, whole=%t: %v", name, whole, err)
			}
		}
	}
}

func TestAnotherProcessThatOnlyReadsCausesNoCheck(t *testing.T) {
	dir, o := t.TempDir(), newOrigin(0, 2*mib)
	f := trusting(t, o.in(t, process(t, dir, 64*mib)))
	for segment := range f.layout.segments() {
		overwrite(t, f, f.layout.stampAt(segment)+generationBytes, []byte{1, 0, 0, 0, 0}) // long unused
	}
	o.in(t, process(t, dir, 64*mib)).checkAll(t)
	f.entry().trust.syncing.Lock() // so that lost trust cannot come back
	defer f.entry().trust.syncing.Unlock()
	if f.checkAll(t); !f.entry().trust.covers(span{0, f.layout.blocks()}) {
		t.Error("the blocks are no longer trusted")
	}
}
