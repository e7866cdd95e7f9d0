package dcp_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"ndfs/format"
	"ndfs/format/dcp"
	"ndfs/internal/testkit/formattest"
)

func savedValue(pickle string) []byte {
	return formattest.Zip(zip.Store, "archive/data.pkl", "\x80\x02"+pickle+".")
}

type countedReader struct {
	io.ReaderAt
	reads atomic.Int64
}

func (r *countedReader) ReadAt(p []byte, off int64) (int, error) {
	r.reads.Add(1)
	return r.ReaderAt.ReadAt(p, off)
}

// readValues lays values out in one file, gap bytes apart, and cuts that by so many bytes.
func readValues(t testing.TB, gap, cut int, values ...[]byte) (_ *format.Container, reads int64, err error) {
	var names, storage string
	var data []byte
	for i, value := range values {
		name := text(strings.Repeat("v", i+1))
		data = append(data, make([]byte, gap)...)
		names += name + instance("BytesStorageMetadata")
		storage += object("MetadataIndex", "fqn", name) +
			object("_StorageInfo", "relative_path", text("data"), "offset", integer(int64(len(data))), "length", integer(int64(len(value))))
		data = append(data, value...)
	}
	metadata := "\x80\x02" + object("Metadata", "state_dict_metadata", "}("+names+"u", "storage_data", "}("+storage+"u") + "."
	leader := format.File{Name: ".metadata", ReaderAt: strings.NewReader(metadata), Size: int64(len(metadata))}
	checkpoint, err := dcp.Parse(leader)
	if err != nil {
		t.Fatal(err)
	}
	file := &countedReader{ReaderAt: bytes.NewReader(data)}
	container, err := checkpoint.ReadValues([]format.File{leader, {Name: "data", ReaderAt: file, Size: int64(len(data) - cut)}})
	return container, file.reads.Load(), err
}

func TestOnlyAValueThatWasReadIsKnownToBePlain(t *testing.T) {
	plain := savedValue(integer(1))
	c, reads, err := readValues(t, 0, 0,
		plain, savedValue(text("storage")+"Q"), savedValue("cnumpy._core.multiarray\n_reconstruct\n)R"), plain[:len(plain)-1], plain,
		savedValue(text(strings.Repeat("long", 1<<20))))
	if err != nil || reads != 1 {
		t.Fatalf("%d reads, %v; want one", reads, err)
	}
	for i, skipped := range c.Skipped {
		if skipped.NoTensor != (i == 0 || i == 4) {
			t.Errorf("value %d: %+v", i, skipped)
		}
	}

	scattered := make([][]byte, 300)
	for i := range scattered {
		scattered[i] = plain
	}
	if c, reads, err = readValues(t, 20<<10, 0, scattered...); err != nil || reads != 256 || !c.Skipped[255].NoTensor || c.Skipped[256].NoTensor {
		t.Errorf("%d reads, %v; want only the first 256 values to be read", reads, err)
	}
	if _, _, err = readValues(t, 0, 1, plain); !errors.Is(err, format.ErrCorrupt) || !strings.Contains(err.Error(), `cut short in the value "v"`) {
		t.Errorf("a short file gives %v", err)
	}
}

func FuzzReadValues(f *testing.F) {
	f.Add(savedValue(integer(1)))
	f.Fuzz(func(t *testing.T, value []byte) {
		if c, _, err := readValues(t, 0, 0, value); err != nil || len(c.Skipped) != 1 {
			t.Errorf("%+v, %v; want the value skipped", c, err)
		}
	})
}
