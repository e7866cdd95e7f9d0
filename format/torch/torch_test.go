package torch_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"ndfs/format"
	"ndfs/format/torch"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
)

// Pieces of pickles, for what no sound writer would produce.
const (
	preamble = "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\x02M\xe9\x03.\x80\x02}."
	// Four floats under the key "0".
	storageID = "(U\x07storagectorch\nFloatStorage\nU\x010U\x03cpuK\x04"
)

func integers(values ...int64) (pickled string) {
	for _, n := range values {
		pickled += string(binary.LittleEndian.AppendUint64([]byte("\x8a\x08"), uint64(n)))
	}
	return pickled
}

func tensorOf(part string, offset int64, shape, strides []int64) string {
	return "ctorch._utils\n_rebuild_tensor\n(" + storageID + part + "tQ" + integers(offset) +
		"(" + integers(shape...) + "t(" + integers(strides...) + "ttR"
}

var vector = tensorOf("N", 0, []int64{4}, []int64{1})

func element(i int64) string { return tensorOf("N", i, nil, nil) }

func tuple(items ...string) string { return "(" + strings.Join(items, "") + "t" }

func call(module, name string, args ...string) string {
	return "c" + module + "\n" + name + "\n" + tuple(args...) + "R"
}

func text(s string) string {
	return string(binary.LittleEndian.AppendUint32([]byte("T"), uint32(len(s)))) + s
}

func latin1(s string) string { return call("_codecs", "encode", text(s), text("latin1")) }

func dict(keysAndValues ...string) (pickled string) {
	for entry := range slices.Chunk(keysAndValues, 2) {
		pickled += text(entry[0]) + entry[1]
	}
	return "}(" + pickled + "u"
}

func instance(attributes ...string) string { return "cm\nC\n)\x81" + dict(attributes...) + "b" }

func array(code string, length int64, data string) string {
	state := tuple("K\x01", tuple(integers(length)), call("numpy", "dtype", text(code)), "\x89", data)
	return call("numpy.core.multiarray", "_reconstruct") + state + "b"
}

// quantized returns a file of four integers with the given scales, zero points and axis.
func quantized(quantizer string) []byte {
	pickle := call("torch._utils", "_rebuild_qtensor", storageID+"NtQK\x00", tuple("K\x04"), tuple("K\x01"), tuple("ctorch\nper_channel_affine\n", quantizer))
	return bytes.Replace(legacy(pickle), []byte("Float"), []byte("QInt32"), 1)
}

func legacy(pickle string) []byte {
	if !strings.Contains(pickle, storageID) {
		return []byte(preamble + pickle + ".].")
	}
	return []byte(preamble + pickle + ".]U\x010a.\x04\x00\x00\x00\x00\x00\x00\x00" + "aaaabbbbccccdddd")
}

func zipOf(t *testing.T, namesAndContents ...string) []byte {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for i := 0; i < len(namesAndContents); i += 2 {
		member, err := archive.CreateHeader(&zip.FileHeader{Name: namesAndContents[i]})
		testkit.Must(t, err)
		_, err = member.Write([]byte(namesAndContents[i+1]))
		testkit.Must(t, err)
	}
	testkit.Must(t, archive.Close())
	return file.Bytes()
}

// doubling mentions a value 2^levels times.
func doubling(value string, levels int) string { return value + strings.Repeat("2\x86", levels) }

func TestRefusals(t *testing.T) {
	one, corrupt, limit := []int64{1}, format.ErrCorrupt, format.ErrLimit
	sound := zipOf(t, "m/data.pkl", vector+".", "m/data/0", "aaaabbbbccccdddd")
	for phrase, tc := range map[string]struct {
		data []byte
		kind error
	}{
		"expected a PyTorch checkpoint": {[]byte("\x80\x01}."), corrupt},
		"pickle that holds no tensors":  {[]byte("\x80\x02}."), format.ErrUnsupported},
		"and then 4 more bytes":         {[]byte("\x80\x02}.\x80\x02}."), format.ErrUnsupported},
		"a joblib file":                 {[]byte("\x80\x02cjoblib.numpy_pickle\nNumpyArrayWrapper\n)\x81}b.raw"), format.ErrUnsupported},
		"of a sklearn.svm.SVC":          {[]byte("\x80\x02csklearn.svm\nSVC\n)\x81" + dict("coef_", array("f4", 1, text("abcd"))) + "b."), format.ErrUnsupported},
		"found 0xff":                    {legacy("\xff"), corrupt},
		"protocol 6":                    {legacy("\x80\x06N"), format.ErrUnsupported},
		"never stored":                  {legacy("h\x05"), corrupt},
		"stack, found 1":                {legacy("N(N\x86"), corrupt},
		"expected a mark":               {legacy("t"), corrupt},
		"in pairs":                      {legacy("}(Nu"), corrupt},
		"another persistent id":         {legacy("NQ"), corrupt},
		"torch.OddStorage":              {legacy(strings.Replace(vector, "Float", "Odd", 1)), format.ErrUnsupported},

		"out of range: shape [4]":   {legacy(tensorOf("N", 1, []int64{4}, one)), corrupt},
		"out of range: shape [5]":   {legacy(tensorOf("N", 0, []int64{5}, []int64{1 << 62})), corrupt},
		"out of range: shape []":    {legacy(tensorOf("N", 4, nil, nil)), corrupt},
		"a part of storage":         {legacy(tensorOf("(NK\x02K\x03t", 0, one, one)), corrupt},
		"offset is impossible":      {legacy(tensorOf("N", -1, one, one)), corrupt},
		"0 or more in its strides":  {legacy(tensorOf("N", 3, []int64{2}, []int64{-1})), corrupt},
		"too large to exist":        {legacy(tensorOf("N", 0, []int64{1 << 40, 1 << 40}, []int64{0, 0})), corrupt},
		"4 elements, the storage 5": {bytes.Replace(legacy(vector), []byte(".\x04"), []byte(".\x05"), 1), corrupt},
		"the file lists 0":          {[]byte(preamble + vector + ".]."), corrupt},

		"needs 8 bytes, the pickle holds 4":    {legacy(array("f4", 2, text("abcd"))), corrupt},
		"needs 8 bytes, the pickle holds 2000": {legacy(array("f4", 2, text(strings.Repeat("x", 2000)))), corrupt},
		"needs 8 bytes, the pickle holds 3000": {legacy(array("f4", 2, latin1(strings.Repeat("x", 3000)))), corrupt},
		"as Latin-1 text":                      {legacy(array("u1", 1, latin1("€"))), corrupt},
		"do not suit a coo tensor":             {legacy(call("torch._utils", "_rebuild_sparse_tensor", "ctorch\nsparse_coo\n", tuple(vector, vector, tuple("K\x04")))), corrupt},
		"do not suit a bsr tensor":             {legacy(call("torch._utils", "_rebuild_sparse_tensor", "ctorch\nsparse_bsr\n", tuple(vector, vector, vector, tuple("K\x04K\x04")))), corrupt},
		"axis of its scales":                   {quantized("]]K\x01"), corrupt},
		"each of its 4 channels":               {quantized("]]K\x00"), corrupt},

		"without data.pkl":      {zipOf(t, "a.npy", ""), torch.ErrNoPickle},
		`"m/data/0" is missing`: {zipOf(t, "m/data.pkl", vector+"."), corrupt},
		"needs 16 bytes":        {zipOf(t, "m/data.pkl", vector+".", "m/data/0", "aaaa"), corrupt},
		"two members":           {zipOf(t, "m/data.pkl", "N.", "m/data.pkl", "}."), corrupt},
		`found "middle"`:        {zipOf(t, "m/data.pkl", "N.", "m/byteorder", "middle"), corrupt},
		"failed its CRC":        {bytes.Replace(sound, []byte("cpu"), []byte("gpu"), 1), corrupt},

		"rank 65":              {legacy(tensorOf("N", 0, make([]int64, 65), make([]int64, 65))), limit},
		"nested more than 200": {legacy("N" + strings.Repeat("\x85", 201)), limit},
		"200 deep":             {legacy("}N" + strings.Repeat("\x85", 1000) + "Ns"), limit},
		"a name of more than":  {legacy("}X\x01\x00\x01\x00" + strings.Repeat("k", 1<<16+1) + vector + "s"), limit},
		"repeats its values":   {legacy(doubling("N", 100)), limit},
		"so often":             {legacy(doubling(vector, 100)), limit},
		"cannot be listed":     {legacy(doubling("X\x00\x00\x01\x00"+strings.Repeat("v", 1<<16), 20)), limit},
		`starting "(((`:        {legacy("}" + doubling("N", 100) + "Ns"), limit},
	} {
		t.Run(phrase, func(t *testing.T) { formattest.Refused(t, torch.Parse, tc.data, tc.kind, phrase) })
	}
}

func TestHugeDeclarationsCostNothing(t *testing.T) {
	const huge = "\x00\x00\x00\x20\x00\x00\x00\x00"
	for _, opcode := range []string{"\x8d", "\x8e", "\x95"} {
		formattest.OverLimit(t, torch.Parse, []byte(strings.TrimSuffix(preamble, "}.")+opcode+huge), nil, "a pickle of more than")
	}
	// The text fills the file, apart from the opcode that ends the pickle.
	head := binary.LittleEndian.AppendUint64([]byte("\x80\x04\x8d"), formattest.HollowSize-12)
	formattest.OverLimit(t, torch.Parse, head, []byte("."), "bytes of text")
}

// summary describes a container in one line.
func summary(c *format.Container, data []byte) string {
	var got []string
	for _, tensor := range c.Tensors {
		stored := string(data)
		if tensor.Data.Member > 0 {
			stored = c.Members[tensor.Data.Member-1].Literal
		}
		got = append(got, fmt.Sprintf("%s=%s%s", tensor.Name, stored[tensor.Data.Offset:][:tensor.Data.Length], tensor.SameAs))
	}
	for _, skipped := range c.Skipped {
		got = append(got, map[bool]string{false: "skipped:", true: "no-tensor:"}[skipped.NoTensor]+skipped.Name)
	}
	for _, warning := range c.Warnings {
		got = append(got, "warning:"+warning.Name)
	}
	return strings.TrimSpace(strings.Join(append(got, string(c.Metadata)), " "))
}

func TestOddButSoundPickles(t *testing.T) {
	for name, tc := range map[string]struct{ pickle, want string }{
		"a cycle": {"}q\x00(U\x02meh\x00U\x01w" + vector + "u", "w=aaaabbbbccccdddd no-tensor:me"},
		"Python 2's OrderedDict": {
			"ccollections\nOrderedDict\n](](U\x01w" + vector + "e](U\x01nI8589934592\nee\x85R",
			`w=aaaabbbbccccdddd {"n":8589934592}`,
		},
		"Python 2's old-style class": {"](cm\nOld\no}ba", "no-tensor:0"},
		"a part of a storage":        {tensorOf("(U\x01vK\x01K\x03t", 1, []int64{2}, []int64{1}), "data=ccccdddd"},
		"a tie to an ambiguous name": {
			"}(U\x03a.b" + vector + "q\x00U\x01a}U\x01bh\x00sU\x01ch\x00U\x01dh\x00u",
			"a.b=aaaabbbbccccdddd a.b=aaaabbbbccccdddd c=aaaabbbbccccdddd d=aaaabbbbccccddddc",
		},
		"Python 2's array":      {array("f4", 1, text("abcd")), "data=abcd"},
		"Python 2's long array": {array("u1", 2000, text(strings.Repeat("x", 2000))), "data=" + strings.Repeat("x", 2000)},
		"PyTorch 0.1's tensor":  {"ctorch\nFloatTensor\n)R" + tuple(storageID+"NtQ", "K\x03", tuple("K\x01"), tuple("K\x01")) + "b", "data=dddd"},
		"a key keeps its name":  {dict("a.w", element(0), "a", instance("w", element(1))), "a.w=bbbb a.w=aaaa"},
		"a tensor as a key":     {"}" + element(0) + element(1) + "s", "<object>=bbbb warning:<object>.key"},
		"an object in a cycle": {
			dict("a", "cm\nC\n)\x81q\x01"+dict("w", element(0), "me", "h\x01")+"b", "b", "h\x01"),
			"a.w=aaaa no-tensor:a.me warning:b",
		},
		"a tensor that is its own attribute": {
			dict("p", call("torch._utils", "_rebuild_parameter_with_state", element(0), "NN}q\x01")+"q\x02h\x01U\x02meh\x02s0"),
			"p=aaaa p.me=aaaap",
		},
		"dill's set": {
			instance("_parameters", "}", "_buffers", dict("a", element(0), "b", element(1)), "_modules", "}",
				"_non_persistent_buffers_set", call("dill._dill", "_load_type", text("set"))+"]U\x01ba\x85R"),
			"a=aaaa warning:b",
		},
		"repeats in an object that holds no tensor": {dict("o", instance("x", doubling("N", 100)), "w", element(0)), "w=aaaa no-tensor:o"},
		"repeats in an object":                      {dict("o", instance("x", doubling(vector, 100)), "w", element(0)), "w=aaaa skipped:o"},
		"depth in an object":                        {dict("o", instance("x", vector+strings.Repeat("\x85", 100_000)), "w", element(0)), "w=aaaa skipped:o"},
		"repeats beside a module's state": {
			instance("_parameters", dict("w", element(0)), "_buffers", "}", "_modules", "}", "x", doubling(element(1), 100)),
			"w=aaaa warning:x" + strings.Repeat(".0", 100),
		},
		"values stored out of order": {"(K\x01q\x01K\x02q\x00K\x03q\x01K\x04\x94h\x00h\x01h\x02t", `{"0":1,"1":2,"2":3,"3":4,"4":2,"5":3,"6":4}`},
		"the deepest nesting":        {"N" + strings.Repeat("\x85", 200), `{"0":` + strings.Repeat("[", 199) + "null" + strings.Repeat("]", 199) + "}"},
	} {
		t.Run(name, func(t *testing.T) {
			data := legacy(tc.pickle)
			if got := summary(formattest.Parse(t, torch.Parse, data), data); got != tc.want {
				t.Errorf("got %s; want %s", got, tc.want)
			}
		})
	}
}

func TestBytesAfterACheckpoint(t *testing.T) {
	first := legacy(element(0))
	for rest, want := range map[string]string{"trailing bytes": "warning", string(first): "skipped", "PK\x03\x04": "skipped"} {
		data := append(slices.Clip(first), rest...)
		if got, want := summary(formattest.Parse(t, torch.Parse, data), data), fmt.Sprintf("data=aaaa %s:offset %d", want, len(first)); got != want {
			t.Errorf("got %s; want %s", got, want)
		}
	}
}

// The integration test has the form of the present release.
func TestDeviceMeshesOfOlderReleases(t *testing.T) {
	shard := "cm\nShard\n)\x81" + dict("dim", "K\x00") + "b"
	for name, mesh := range map[string]string{
		"ranks in a tensor": instance("mesh", tensorOf("N", 0, []int64{4, 1}, []int64{1, 1})),
		"a nested layout":   instance("_layout", instance("shape", tuple(tuple("K\x02K\x02"), "K\x01"))),
	} {
		state := dict("_local_tensor", vector, "_spec", instance("mesh", mesh, "placements", tuple(shard, "cm\nReplicate\n)\x81")))
		c := formattest.Parse(t, torch.Parse, legacy(call("torch._tensor", "_rebuild_from_type_v2",
			"ctorch._utils\n_rebuild_wrapper_subclass\nctorch.distributed._tensor.api\nDTensor\n", tuple("NN", tuple("K\x10")), tuple("N", state))))
		want := &format.Placement{Shape: []int64{16}, Mesh: []int64{4, 1}, Placements: []string{"Shard(0)", "Replicate"}}
		if len(c.Tensors) != 1 || !reflect.DeepEqual(c.Tensors[0].Placement, want) || len(c.Warnings) != 1 {
			t.Errorf("%s: %+v; want one tensor placed as %v, and a warning", name, c, want)
		}
	}
}

// Each of 30 objects refers to all the others, so there are 30! paths among them.
func TestObjectsOfAGraphAreListedOnce(t *testing.T) {
	const objects = 30
	var pickle, all string
	for i := range byte(objects) {
		pickle, all = pickle+"cm\nC\n)\x81q"+string(i), all+"h"+string(i)
	}
	for i := range byte(objects) {
		pickle += "h" + string(i) + dict("w", element(0), "peers", tuple(all)) + "b"
	}
	c := formattest.Parse(t, torch.Parse, legacy(pickle))
	if len(c.Tensors) != objects || slices.ContainsFunc(c.Skipped, func(s format.Skipped) bool { return !s.NoTensor }) {
		t.Errorf("%d tensors; want %d, and none skipped", len(c.Tensors), objects)
	}
}

// fixtures are files that PyTorch wrote, most of them in the integration test.
func fixtures(t testing.TB, pattern string) (files [][]byte) {
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		files = append(files, testkit.ReadFile(t, path))
	}
	if len(files) == 0 {
		t.Fatal("no fixtures")
	}
	return files
}

func TestTruncationsAndReadFailures(t *testing.T) {
	for _, data := range fixtures(t, "testdata/*.pt") {
		formattest.Truncations(t, torch.Parse, data)
		formattest.ReadFailures(t, torch.Parse, data)
	}
}

func TestListingReadsNoStorage(t *testing.T) {
	const tensors, bytesEach = 400, 64 << 10
	pickle, members := "]", []string{}
	for i := range tensors {
		key := fmt.Sprintf("%03d", i)
		pickle += strings.Replace(vector, "U\x010", "U\x03"+key, 1) + "a"
		members = append(members, "m/data/"+key, strings.Repeat("x", bytesEach))
	}
	data := zipOf(t, append([]string{"m/data.pkl", pickle + "."}, members...)...)
	remote := &formattest.Remote{ReaderAt: bytes.NewReader(data)}
	c, err := torch.Parse(remote, int64(len(data)))
	testkit.Must(t, err)
	if len(c.Tensors) != tensors || remote.RoundTrips > 5 || remote.Fetched() > int64(len(data))*3/100 {
		t.Errorf("%d tensors cost %d round trips and %d of %d bytes; want at most 5 and 3%%", len(c.Tensors), remote.RoundTrips, remote.Fetched(), len(data))
	}
}

func TestListingReadsNoArray(t *testing.T) {
	const length = 24 << 20
	elements := strings.Repeat("x", length)
	for _, stored := range []string{text(elements), latin1(elements)} {
		pickle := "\x80\x02" + array("u1", length, stored) + "."
		for _, data := range [][]byte{[]byte(pickle), zipOf(t, "m/data.pkl", pickle)} {
			remote := &formattest.Remote{ReaderAt: bytes.NewReader(data)}
			c, err := torch.Parse(remote, int64(len(data)))
			testkit.Must(t, err)
			formattest.CheckSpans(t, c, int64(len(data)))
			if len(c.Tensors) != 1 || c.Tensors[0].Bytes() != length || remote.Fetched() > length/100 {
				t.Errorf("%v cost %d of %d bytes; want one array for at most 1%%", c.Tensors, remote.Fetched(), len(data))
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	files := append(fixtures(f, "testdata/*.pt"), fixtures(f, "testdata/seeds/*.pt")...)
	formattest.Fuzz(f, torch.Parse, append(files, legacy(vector), legacy(doubling(vector, 3)),
		legacy(array("f4", 1, text("abcd"))), legacy(array("u1", 1100, latin1(strings.Repeat("é", 1100)))))...)
}
