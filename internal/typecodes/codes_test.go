package typecodes

import (
	"testing"

	"ndfs/format"
)

func checkTable[Code comparable](t *testing.T, table Table[Code]) {
	t.Helper()
	for code, name := range table.All() {
		if _, ok := format.DTypeNamed(name); !ok {
			t.Errorf("code %v stands for %q, which is not a type", code, name)
		}
	}
	for name, code := range table.codes {
		if got := table.Name(code); got != name {
			t.Errorf("%s is written as %v, which is read as %q", name, code, got)
		}
	}
}

func TestEveryTypeExistsAndIsReadBack(t *testing.T) {
	checkTable(t, MXNet)
	checkTable(t, Safetensors)
	checkTable(t, Npy)
}

func TestMXNetFlagsHaveNoGap(t *testing.T) {
	for flag := range uint32(MXNet.Len()) {
		if MXNet.Name(flag) == "" {
			t.Errorf("flag %d has no type", flag)
		}
	}
}

func TestBFloat16IsReadFromNpyButNotWritten(t *testing.T) {
	if code, ok := Npy.Code("bfloat16"); ok || Npy.Name("b2") != "bfloat16" {
		t.Errorf("bfloat16 is written as %q, and b2 is read as %q", code, Npy.Name("b2"))
	}
}
