package local

import (
	"os"
	"path/filepath"
	"testing"

	"ndfs/internal/testkit"
)

func TestALinkOutOfAModelsFolderIsRefusedWithoutTheSocket(t *testing.T) {
	field := func(tag byte, content string) string { return string([]byte{tag, byte(len(content))}) + content }
	// An ONNX model whose tensor w is the six bytes of the file "data".
	tensor := "\x08\x06\x10\x02" + field(0x42, "w") + field(0x6a, field(0x0a, "location")+field(0x12, "data")) + "\x70\x01"
	model := "\x08\x08" + field(0x3a, field(0x2a, tensor)) + field(0x42, "\x10\x11")
	source := checkpoints(t)
	testkit.WriteFile(t, filepath.Join(source, "inside/data"), []byte("plain\n"))
	for _, folder := range []string{"inside", "outside"} {
		testkit.WriteFile(t, filepath.Join(source, folder, "model.onnx"), []byte(model))
	}
	testkit.Must(t, os.Symlink("../notes.txt", filepath.Join(source, "outside/data")))
	m := testkit.Mount(t, source)
	testkit.Must(t, os.Remove(socketOf(m)))
	testkit.Contains(t, testkit.Run(t, "cat", m.Path("inside/model.onnx/w.raw")), "plain")
	for _, name := range []string{"outside/model.onnx/w.raw", "outside/model.onnx.d/w.raw"} {
		testkit.Fails(t, testkit.NDFS(t, "cat", m.Path(name)), 1, "leads out of the model's folder")
	}
}
