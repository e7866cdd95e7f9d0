package typecodes

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"ndfs/format"
	"ndfs/internal/testkit"
)

// pythonType is what the Python client knows of a type. A missing code is "".
type pythonType struct {
	Size             int64
	Safetensors, Npy string
}

func TestPythonClientHasTheSameTypes(t *testing.T) {
	var python map[string]pythonType
	printed := testkit.Python(t, "testdata/print_dtypes.py", filepath.Join(testkit.Root(), "python"))
	testkit.Must(t, json.Unmarshal([]byte(printed), &python))

	// The client has every type that is not packed. Those are the ones with constants.
	for dtype := format.Bool; dtype.Kind() != format.KindPacked; dtype++ {
		name, want := dtype.String(), pythonType{Size: dtype.Size()}
		want.Safetensors, _ = Safetensors.Code(name)
		want.Npy, _ = Npy.Code(name)
		if got := python[name]; got != want {
			t.Errorf("%s is %+v in Python, and %+v in Go", name, got, want)
		}
		delete(python, name)
	}
	if len(python) > 0 {
		t.Errorf("only Python has %v", python)
	}
}
