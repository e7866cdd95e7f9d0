package torch_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"path/filepath"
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
		"expected a PyTorch checkpoint": {[]byte("\x80\x02}."), corrupt},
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
	for _, opcode := range []string{"\x8d", "\x8e", "\x95"} {
		formattest.OverLimit(t, torch.Parse, []byte(preamble+opcode+"\x00\x00\x00\x20\x00\x00\x00\x00"), nil, "a pickle of more than")
	}
}

func TestOddButSoundPickles(t *testing.T) {
	for name, tc := range map[string]struct{ pickle, want string }{
		"a cycle": {"}q\x00(U\x02meh\x00U\x01w" + vector + "u", "w=aaaabbbbccccdddd skipped:me"},
		"Python 2's OrderedDict": {
			"ccollections\nOrderedDict\n](](U\x01w" + vector + "e](U\x01nI8589934592\nee\x85R",
			`w=aaaabbbbccccdddd {"n":8589934592}`,
		},
		"Python 2's old-style class": {"](cm\nOld\no}ba", "skipped:0"},
		"a part of a storage":        {tensorOf("(U\x01vK\x01K\x03t", 1, []int64{2}, []int64{1}), "data=ccccdddd"},
		"a tie to an ambiguous name": {
			"}(U\x03a.b" + vector + "q\x00U\x01a}U\x01bh\x00sU\x01ch\x00U\x01dh\x00u",
			"a.b=aaaabbbbccccdddd a.b=aaaabbbbccccdddd c=aaaabbbbccccdddd d=aaaabbbbccccddddc",
		},
		"the deepest nesting": {"N" + strings.Repeat("\x85", 200), `{"0":` + strings.Repeat("[", 199) + "null" + strings.Repeat("]", 199) + "}"},
	} {
		t.Run(name, func(t *testing.T) {
			data := append(legacy(tc.pickle), "trailing bytes"...)
			c := formattest.Parse(t, torch.Parse, data)
			var got []string
			for _, tensor := range c.Tensors {
				got = append(got, fmt.Sprintf("%s=%s%s", tensor.Name, data[tensor.Data.Offset:][:tensor.Data.Length], tensor.SameAs))
			}
			for _, skipped := range c.Skipped {
				got = append(got, "skipped:"+skipped.Name)
			}
			if got := strings.TrimSpace(strings.Join(append(got, string(c.Metadata)), " ")); got != tc.want {
				t.Errorf("got %s; want %s", got, tc.want)
			}
		})
	}
}

// fixtures are some of the files that the integration test's checkpoints.py writes.
func fixtures(t testing.TB) (files [][]byte) {
	paths, _ := filepath.Glob("testdata/*.pt")
	for _, path := range paths {
		files = append(files, testkit.ReadFile(t, path))
	}
	if len(files) == 0 {
		t.Fatal("no fixtures")
	}
	return files
}

func TestTruncationsAndReadFailures(t *testing.T) {
	for _, data := range fixtures(t) {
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

func FuzzParse(f *testing.F) {
	formattest.Fuzz(f, torch.Parse, append(fixtures(f), legacy(vector), legacy(doubling(vector, 3)))...)
}
