package formats

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
)

const cleanIndex = `{
  "metadata": {"total_size": 9},
  "weight_map": {
    "a": "one.safetensors",
    "größe": "two.safetensors",
    "b": "one.safetensors"
  }
}
`

func writeShards(t *testing.T) (dir string) {
	dir = t.TempDir()
	write(t, safetensors("a", "aaa", "b", "bbb"), dir, "one.safetensors")
	write(t, safetensors("größe", "ggg"), dir, "two.safetensors")
	return dir
}

func TestEditedIndexReadsAsClean(t *testing.T) {
	dir := writeShards(t)
	indexes := map[string]string{
		"clean.index.json":   cleanIndex,
		"UPPER.INDEX.JSON":   cleanIndex,
		"notepad.index.json": "\ufeff\r\n" + strings.ReplaceAll(cleanIndex, "\n", "\r\n\r\n"),
		"utf16.index.json":   string(pack(utf16.Encode([]rune("\ufeff" + cleanIndex)))),
		"escaped.index.json": strings.ReplaceAll(cleanIndex, "öß", `\u00f6\u00df`),
		"dotted.index.json":  strings.Replace(cleanIndex, `"one`, `"./one`, 1),
	}
	for name, text := range indexes {
		write(t, []byte(text), dir, name)
	}
	mounted := testkit.Mount(t, dir)
	listed := testkit.Names(t, mounted.Dir)
	for name, text := range indexes {
		set, _, _ := strings.Cut(name, ".")
		if got, want := testkit.Names(t, mounted.Path(set)), []string{"a.npy", "b.npy", "größe.npy"}; !slices.Equal(got, want) || !slices.Contains(listed, set) {
			t.Errorf("%s lists %q in %q; want %q", set, got, listed, want)
		}
		checkContent(t, "ggg", mounted.Dir, set, "größe.raw")
		checkContent(t, text, mounted.Dir, name)
		checkAbsent(t, mounted.Dir, set, ".ndfs/source")
	}
}

func TestBadIndexIsNamed(t *testing.T) {
	edited := func(old, replacement string) string { return strings.Replace(cleanIndex, old, replacement, 1) }
	dir := writeShards(t)
	write(t, []byte("version https://git-lfs.github.com/spec/v1\n"), dir, "lfs.safetensors")
	write(t, cut(safetensors("größe", "ggg"), 2), dir, "cut.safetensors")
	mounted := testkit.Mount(t, dir, "--metadata-ttl", "0s")
	for phrase, text := range map[string]string{
		"shard three.safetensors is missing":                                   edited("two", "three"),
		"lfs.safetensors: a Git LFS pointer":                                   edited("two", "lfs"),
		`cut.safetensors: the file is cut short in tensor "größe"`:             edited("two", "cut"),
		`shard "../two.safetensors" is not a file within the index's director`: edited("two", "../two"),
		"line 7 is not valid JSON":                                             edited("\"\n  }", "\",\n  }"),
		"line 5: expected a weight_map of file names, found a JSON number":     edited(`"two.safetensors"`, "2"),
		"line 1 is not valid JSON":                                             "// by hand\n" + cleanIndex,
		"the index is cut short":                                               cleanIndex[:70],
		"expected a weight_map that names tensors":                             `{"weight_map": {}}`,
	} {
		write(t, []byte(text), dir, "model.index.json")
		checkRefused(t, mounted.Path("model"), phrase)
		checkFails(t, "ls", filepath.Join(dir, "model"), "model.index.json", phrase)
	}
	// Without a weight_map a file adds no directory, but it can be named outright.
	checkFails(t, "ls", write(t, nil, dir, "model.index.json"), "the file is empty")
	checkFails(t, "ls", write(t, []byte("<html>"), dir, "model.index.json"), "an HTML page")
}

func TestStaleIndexLosesNothing(t *testing.T) {
	type entry struct{ Name, Reason string }
	type notes struct{ Skipped, Warnings []entry }
	dir := writeShards(t)
	write(t, safetensors("a", "new"), dir, "added.safetensors")
	mounted := testkit.Mount(t, dir, "--metadata-ttl", "0s")
	for _, c := range []struct {
		old, replacement, a string
		want                notes
	}{
		{"one", "two", "aaa", notes{Warnings: []entry{{"a", "the index puts it in two.safetensors, but one.safetensors holds it"}}}},
		{`"a": "one.safetensors",`, "", "aaa", notes{Warnings: []entry{{"a", "one.safetensors holds it, but the index does not name it"}}}},
		{`"a"`, `"z": "two.safetensors", "a"`, "aaa", notes{Skipped: []entry{{"z", "the index puts it in two.safetensors, but no shard holds it"}}}},
		{"one", "added", "new", notes{Warnings: []entry{{"a", "one.safetensors holds it too, but the one in added.safetensors is shown"}}}},
	} {
		write(t, []byte(strings.Replace(cleanIndex, c.old, c.replacement, 1)), dir, "model.index.json")
		got := decode[notes](t, read(t, mounted.Dir, "model/.ndfs/index.json"))
		if !slices.Equal(got.Skipped, c.want.Skipped) || !slices.Equal(got.Warnings, c.want.Warnings) {
			t.Errorf("%+v; want %+v", got, c.want)
		}
		if got, want := testkit.Names(t, mounted.Path("model")), []string{"a.npy", "b.npy", "größe.npy"}; !slices.Equal(got, want) {
			t.Errorf("the set lists %q; want %q", got, want)
		}
		checkContent(t, c.a, mounted.Dir, "model/a.raw")
		checkContent(t, "bbb", mounted.Dir, "model/b.raw")
	}
}

func TestVariantHasTheNameItWouldHaveWithoutShards(t *testing.T) {
	dir := writeShards(t)
	sets := map[string]string{
		"model.safetensors.index.fp16.json":     "model.fp16.safetensors",
		"pytorch_model.bin.index.non_ema.json":  "pytorch_model.non_ema.bin",
		"llama-3.1.SAFETENSORS.INDEX.v1.5.JSON": "llama-3.1.v1.5.SAFETENSORS",
		"unet.safetensors.fp16.index.json":      "unet.safetensors.fp16",
	}
	for index := range sets {
		write(t, []byte(cleanIndex), dir, index)
	}
	server := lights3.Start(t, dir)
	server.Set(lights3.Link{})
	for _, mounted := range []*testkit.Mounted{testkit.Mount(t, dir), testkit.MountEnv(t, server.Env(), server.URL(""))} {
		for _, set := range sets {
			checkContent(t, "ggg", mounted.Dir, set, "größe.raw")
		}
		checkAbsent(t, mounted.Dir, "model.safetensors")
		for _, set := range sets {
			if listed := testkit.Names(t, mounted.Dir); !slices.Contains(listed, set) {
				t.Errorf("%s is not among %q", set, listed)
			}
		}
	}
}

func TestSetFollowsItsShards(t *testing.T) {
	dir := writeShards(t)
	write(t, []byte(cleanIndex), dir, "model.index.json")
	write(t, []byte(`{"files": []}`), dir, "other.index.json")
	testkit.Must(t, os.Remove(filepath.Join(dir, "two.safetensors")))
	mounted := testkit.Mount(t, dir, "--metadata-ttl", "0s")
	checkAbsent(t, mounted.Dir, "other")
	checkRefused(t, mounted.Path("model"), "is missing")
	for _, content := range []string{"old", "new"} {
		write(t, safetensors("größe", content), dir, "two.safetensors")
		checkContent(t, content, mounted.Dir, "model/größe.raw")
	}
	write(t, []byte("a real file"), dir, "model")
	checkContent(t, "a real file", mounted.Dir, "model")
}

func TestSplitPartsMustBelongTogether(t *testing.T) {
	part := func(tensor string, position, parts uint16, tensors int32) []byte {
		return gguf(tensor, "data", pack(uint64(8), "split.no", uint32(2), position),
			pack(uint64(11), "split.count", uint32(2), parts), pack(uint64(19), "split.tensors.count", uint32(5), tensors))
	}
	dir := t.TempDir()
	write(t, part("a", 0, 2, 2), dir, "m-00001-of-00002.gguf")
	mounted := testkit.Mount(t, dir, "--metadata-ttl", "0s")
	checkRefused(t, mounted.Path("m"), "shard m-00002-of-00002.gguf is missing")
	for phrase, second := range map[string][]byte{
		"says that it is part 3":                      part("b", 2, 2, 2),
		"says that it is one of 3 parts":              part("b", 1, 3, 2),
		"a model of 5 tensors, but the shards hold 2": part("b", 1, 2, 5),
		`both hold tensor "a"`:                        part("a", 1, 2, 2),
		"is in the format safetensors":                safetensors("b", "data"),
	} {
		write(t, second, dir, "m-00002-of-00002.gguf")
		checkRefused(t, mounted.Path("m"), "m-00002-of-00002.gguf", phrase)
	}
	write(t, part("b", 1, 2, 2), dir, "m-00002-of-00002.gguf")
	checkContent(t, "data", mounted.Dir, "m/b.raw")
}
