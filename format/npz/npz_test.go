package npz

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"ndfs/format"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
)

// array returns a member whose elements start at offset 74.
func array(descr, shape string, elements any) string {
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': %s}", descr, shape)
	return string(formattest.Npy(fmt.Sprintf("%-64s", header), string(formattest.Pack(binary.LittleEndian, elements))))
}

func inMember(member int32, name string, dtype format.DType, shape ...int64) format.Tensor {
	tensor := formattest.Tensor(name, dtype, 74, shape...)
	tensor.Data.Member = member
	return tensor
}

func dense(method uint16) []byte {
	return formattest.Zip(method, "w.npy", array("<f4", "(2, 1)", []float32{1, 2}), "notes.txt", "hello",
		"s.npy", array("|V2", "()", "hi"), "a/b.npy", array("<i8", "()", int64(7)))
}

// mxnetSparse returns the members of a 3 by 4 array, as MXNet 2 writes them.
func mxnetSparse(name, layout string) []string {
	members := []string{
		name + "/data.npy", array("<f4", "(1, 4)", []float32{1, 2, 3, 4}),
		name + "/indices.npy", array("<i8", "(1,)", int64(2)),
		name + "/shape.npy", array("<i8", "(2,)", []int64{3, 4}),
		name + "/format.npy", string(formattest.Npy("{'descr': '|s{'descr': '|S3', 'shape': ()}", layout)),
	}
	if layout == csr {
		members[1] = array("<f4", "(1,)", float32(5))
		members = append(members, name+"/indptr.npy", array("<i8", "(4,)", []int64{0, 1, 1, 1}))
	}
	return members
}

func TestDense(t *testing.T) {
	for _, method := range []uint16{zip.Store, zip.Deflate} {
		c := formattest.Sound(t, Parse, dense(method), inMember(1, "w", format.Float32, 2, 1), inMember(4, "a/b", format.Int64))
		if len(c.Skipped) != 2 || c.Skipped[0].Name != "notes.txt" || c.Skipped[1].Name != "s" || !c.Skipped[0].NoTensor || c.Skipped[1].NoTensor {
			t.Errorf("skipped = %v", c.Skipped)
		}
	}
	formattest.Sound(t, Parse, formattest.Zip(zip.Store))
}

func TestSparseFolders(t *testing.T) {
	indptr := inMember(5, "m/indptr", format.Int64, 4)
	want := []format.Tensor{
		{Name: "m", DType: format.Float32, Shape: []int64{3, 4}, Sparse: &format.Sparse{
			Values: inMember(1, "m/data", format.Float32, 1), Indices: inMember(2, "m/indices", format.Int64, 1), Indptr: &indptr}},
		{Name: "r", DType: format.Float32, Shape: []int64{3, 4}, Sparse: &format.Sparse{
			Values: inMember(6, "r/data", format.Float32, 1, 4), Indices: inMember(7, "r/indices", format.Int64, 1)}},
	}
	c := formattest.Sound(t, Parse, formattest.Zip(zip.Store, append(mxnetSparse("m", csr), mxnetSparse("r", rowSparse)...)...), want...)
	if !c.Named || len(c.Skipped) != 0 {
		t.Errorf("named = %v, skipped = %v", c.Named, c.Skipped)
	}
	c = formattest.Parse(t, Parse, formattest.Zip(zip.Deflate, mxnetSparse("", csr)...))
	if c.Named || len(c.Tensors) != 1 || c.Tensors[0].Name != "data" || c.Tensors[0].Sparse == nil {
		t.Errorf("an unnamed array gives %+v", c)
	}
}

func TestOtherFoldersStayArrays(t *testing.T) {
	for name, members := range map[string][]string{
		"one member more": append(mxnetSparse("m", csr), "m/extra.npy", array("|u1", "()", "x")),
		"one member less": mxnetSparse("m", csr)[2:],
		"another layout":  slices.Replace(mxnetSparse("m", csr), 7, 8, array("|S3", "()", "csc")),
	} {
		c := formattest.Parse(t, Parse, formattest.Zip(zip.Store, members...))
		lost := slices.ContainsFunc(c.Skipped, func(s format.Skipped) bool { return s.Name != "m/format" || !s.NoTensor })
		if len(c.Tensors)+len(c.Skipped) != len(members)/2 || lost {
			t.Errorf("%s: %d tensors, skipped %v", name, len(c.Tensors), c.Skipped)
		}
	}
}

func TestRefusals(t *testing.T) {
	short := formattest.Zip(zip.Deflate, "w.npy", array("<f4", "(3,)", float32(1)))
	formattest.Refused(t, Parse, short, format.ErrCorrupt, `tensor "w"`, "needs 12 bytes, its member holds 4")
	formattest.Refused(t, Parse, formattest.Zip(zip.Store, "readme.md", "hi"), format.ErrUnsupported, `"readme.md"`)
	for _, shape := range [][]int64{{3, 5}, {-3, 4}} {
		members := slices.Replace(mxnetSparse("m", rowSparse), 5, 6, array("<i8", "(2,)", shape))
		formattest.Refused(t, Parse, formattest.Zip(zip.Store, members...), format.ErrCorrupt, `row_sparse tensor "m"`)
	}
}

func TestHeadersAreFetchedTogether(t *testing.T) {
	var members []string
	for i := range 400 {
		members = append(members, fmt.Sprintf("%d.npy", i), array("|u1", "(40000,)", strings.Repeat("x", 40000)))
	}
	data := formattest.Zip(zip.Store, members...)
	remote := &formattest.Remote{ReaderAt: bytes.NewReader(data)}
	_, err := Parse(remote, int64(len(data)))
	testkit.Must(t, err)
	if remote.RoundTrips > 3 {
		t.Errorf("%d round trips", remote.RoundTrips)
	}
}

func FuzzParse(f *testing.F) {
	formattest.Fuzz(f, Parse, dense(zip.Store), dense(zip.Deflate),
		formattest.Zip(zip.Store, mxnetSparse("m", csr)...), formattest.Zip(zip.Store, mxnetSparse("", rowSparse)...))
}
