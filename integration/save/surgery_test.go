package save

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

func TestSurgeryAgainstTheLibraries(t *testing.T) {
	dir := t.TempDir()
	m := testkit.Mount(t, dir, "--metadata-ttl=0s")
	testkit.Python(t, "testdata/surgery_judge.py", testkit.Binary(), dir, m.Dir)
}

// bytesNamed returns a safetensors file with a tensor of one byte under each name.
func bytesNamed(metadata string, names ...string) []byte {
	header, data := `{"__metadata__":`+metadata, ""
	for i, name := range names {
		header += fmt.Sprintf(`,%q:{"dtype":"U8","shape":[1],"data_offsets":[%d,%d]}`, name, i, i+1)
		data += name[len(name)-1:]
	}
	return safetensors(header+"}", data)
}

func TestPickingAndRenaming(t *testing.T) {
	f := folder(t.TempDir())
	in := bytesNamed(`{"format":"np","run":"1"}`, "net.a", "net.h/0.b", "net.w[0]", "net.w0", "opt.c")
	testkit.WriteFile(t, f.path("in.safetensors"), in)
	m := testkit.Mount(t, string(f))
	for _, tc := range []struct{ args, want, data, said string }{
		{"in.safetensors --include net.* --exclude *.w*", "net.a net.h/0.b", "ab", ""},
		{"in.safetensors --include *b --include opt.?", "net.h/0.b opt.c", "bc", ""},
		{"in.safetensors --include net.w[0]", "net.w[0]", "]", ""},
		{"in.safetensors --include net.w[0-9]", "net.w0", "0", ""},
		{"in.safetensors --exclude net.[hw]* --strip-prefix net.", "a opt.c", "ac", ""},
		{"in.safetensors --exclude *w* --strip-prefix net. --rename net.a=net.z", "net.z h/0.b opt.c", "abc", ""},
		{"in.safetensors --include opt.c --exclude typo", "opt.c", "c", `--exclude "typo" matches no tensor`},
		{"in.safetensors/opt.c.npy", "opt.c", "c", ""},
		{m.Path("in.safetensors/opt.c.npy"), "opt.c", "c", ""},
		{"- --include *.b --include *0 --dtype float16", "net.h/0.b net.w0", "b0", ""},
	} {
		cmd := f.save(t, "--force out.safetensors --metadata note=x=y "+tc.args)
		cmd.Stdin = bytes.NewReader(in)
		if said := testkit.Fails(t, cmd, 0, tc.said).Stderr; tc.said == "" && said != "" {
			t.Errorf("%s: said %q", tc.args, said)
		}
		var index struct {
			Metadata map[string]string
			Tensors  []struct{ Name string }
		}
		testkit.Must(t, json.Unmarshal([]byte(testkit.Run(t, "cat", f.path("out.safetensors/.ndfs/index.json"))), &index))
		got := strings.NewReplacer("[{", "", "}]", "", "} {", " ").Replace(fmt.Sprint(index.Tensors))
		if got != tc.want || !bytes.HasSuffix(testkit.ReadFile(t, f.path("out.safetensors")), []byte(tc.data)) ||
			fmt.Sprint(index.Metadata) != "map[format:np note:x=y run:1]" {
			t.Errorf("%s: got %+v; want %s", tc.args, index, tc.want)
		}
	}
}

func TestOnlyWhatIsPickedCanBeLost(t *testing.T) {
	f := folder(t.TempDir())
	testkit.WriteFile(t, f.path("in.safetensors"), withOddTensor)
	for _, flag := range []string{"--include w", "--exclude odd"} {
		if result := testkit.Finish(t, f.save(t, "w.npz in.safetensors --force --strict "+flag)); result != (testkit.Result{}) {
			t.Errorf("%s gives %+v; want silence", flag, result)
		}
	}
	testkit.Fails(t, f.save(t, "odd.npz in.safetensors --include o*"), 1, `cannot read "odd"`)
}

// shardNames returns the files of dest in so many shards, sorted.
func shardNames(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("out-%05d-of-%05d.safetensors", i+1, count))
	}
	return append(names, dest+".index.json")
}

func TestReshardingInPlace(t *testing.T) {
	inEachStore(t, func(p place) {
		source := folder(p.TempDir()).path("in.params")
		testkit.WriteParams(p, source, testkit.Arrays(6, 256)...)
		bystanders := []string{"out-00001-of-00002.safetensors.md5", "outer-00001-of-00002.safetensors"}
		for _, name := range bystanders {
			p.put(name, oldFile)
		}
		check := func(want []string) {
			p.Helper()
			if got := slices.Sorted(slices.Values(p.names())); !slices.Equal(got, slices.Sorted(slices.Values(slices.Concat(want, bystanders)))) {
				p.Fatalf("the folder holds %q; want %q", got, want)
			}
			cmd := testkit.NDFS(p, "diff", source, p.url+dest)
			cmd.Env = append(os.Environ(), p.env...)
			testkit.Output(p, cmd)
		}
		testkit.Output(p, p.save(source))
		testkit.Fails(p, p.save(source, "--max-shard-size", "2K"), 1, dest+": file exists (--force replaces it)")
		testkit.Output(p, p.save(p.url+dest, "--max-shard-size", "2K", "--force"))
		check(shardNames(3))
		testkit.Fails(p, p.save(source, "--max-shard-size", "1M"), 1, "index.json: file exists")

		// The first shard is written from the last, and the last from the first, under the same names.
		var backwards []string
		for i := range 6 {
			backwards = append(backwards, fmt.Sprintf("%s%s/t%d.npy", p.url, dest, 5-i))
		}
		testkit.Output(p, p.save(append(backwards, "--max-shard-size", "2 KiB", "--force", "--cache-dir", p.TempDir())...))
		check(shardNames(3))
		testkit.Output(p, p.save(p.url+dest, "--max-shard-size", "2kB", "--force"))
		check(shardNames(6))
		testkit.Output(p, p.save(p.url+dest, "--max-shard-size", "0.5M", "--force"))
		check([]string{dest})
	})
}

func TestAFailedSaveLeavesTheEarlierShards(t *testing.T) {
	f := folder(t.TempDir())
	saving := func(stream []byte, size string) *exec.Cmd {
		cmd := f.save(t, dest+" - --force --max-shard-size "+size)
		cmd.Stdin = bytes.NewReader(stream)
		return cmd
	}
	testkit.Output(t, saving(bytesNamed("{}", "a", "b", "c"), "1"))
	first, other := testkit.ReadFile(t, f.path(shardNames(3)[0])), bytesNamed("{}", "x", "y", "z")
	for _, size := range []string{"1", "2"} {
		testkit.Fails(t, saving(other[:len(other)-1], size), 1, `cut short in tensor "z"`)
		testkit.Fails(t, saving(append(other, 0), size), 1, "goes on after")
		if names := slices.Sorted(slices.Values(testkit.Names(t, string(f)))); !slices.Equal(names, shardNames(3)) ||
			!bytes.Equal(testkit.ReadFile(t, f.path(names[0])), first) {
			t.Errorf("the folder holds %q, or its first shard has changed", names)
		}
	}
}

func TestDiff(t *testing.T) {
	f := folder(t.TempDir())
	const nan, one, two = "\x00\x7e", "\x00\x3c", "\x00\x40"
	testkit.WriteFile(t, f.path("a.safetensors"), safetensors(`{"w":{"dtype":"F16","shape":[2,1],"data_offsets":[0,4]},
		"n":{"dtype":"U64","shape":[],"data_offsets":[4,12]},"s":{"dtype":"U8","shape":[1],"data_offsets":[12,13]},
		"t":{"dtype":"U8","shape":[1],"data_offsets":[13,14]},"a\u001b":{"dtype":"U8","shape":[0],"data_offsets":[14,14]}}`,
		nan+one+"\xff\xff\xff\xff\xff\xff\xff\xffst"))
	testkit.WriteFile(t, f.path("b/model.safetensors"), safetensors(`{"w":{"dtype":"F16","shape":[2,1],"data_offsets":[0,4]},
		"n":{"dtype":"U64","shape":[],"data_offsets":[4,12]},"s":{"dtype":"U8","shape":[1,1],"data_offsets":[12,13]},
		"t":{"dtype":"I8","shape":[1],"data_offsets":[13,14]},"b":{"dtype":"F16","shape":[1],"data_offsets":[14,16]}}`,
		nan+two+"\xfc\xff\xff\xff\xff\xff\xff\xffst"+one))
	testkit.WriteFile(t, f.path("odd.safetensors"), withOddTensor)
	testkit.Output(t, f.save(t, "lone.npy a.safetensors/w.npy"))
	for _, tc := range []struct {
		args           string
		status         int
		stdout, stderr string
	}{
		{"a.safetensors b", 1, `w: differs in 1 of 2 elements, at most by 1 at [1, 0] (1 against 2)
n: differs in 1 of 1 element, at most by 3 at [] (18446744073709551615 against 18446744073709551612)
s: shape [1] against [1, 1]
t: type uint8 against int8; the same values
a\x1b: only in A, uint8 [0]
b: only in B, float16 [1]
different: 6 of 6 tensors; the largest difference is in n: 3 at [] (18446744073709551615 against 18446744073709551612)`, ""},
		{"b b/model.safetensors", 0, "equal: 5 tensors", ""},
		{"lone.npy b/model.safetensors/w.npy --atol 1", 0, "equal within the tolerance: 1 tensor; the largest difference is in data: 1 at [1, 0] (1 against 2)", ""},
		{"a.safetensors/w@0.npy b/model.safetensors/b.npy --json", 1, `{"equal":false,"tensors":1,"differences":[{"name":"w","a":{"dtype":"float16","shape":[1]},` +
			`"b":{"dtype":"float16","shape":[1]},"compared":1,"differing":1,"largest":{"name":"w","difference":"nan","index":[0],"a":"nan","b":1}}],` +
			`"largest":{"name":"w","difference":"nan","index":[0],"a":"nan","b":1},"skipped":[]}`, ""},
		{"odd.safetensors odd.safetensors", 2, "no difference in the 1 tensor that ndfs can read", "cannot tell whether they are equal"},
		{"a.safetensors absent.pt", 2, "", "absent.pt"},
		{"a.safetensors .", 2, "", "name one of them"},
		{"a.safetensors", 2, "", "takes one A and one B"},
		{"b b --atol -1", 2, "", "a number of 0 or more"},
		{"b b --rtol nan", 2, "", "a number of 0 or more"},
	} {
		cmd := testkit.NDFS(t, append([]string{"diff"}, strings.Fields(tc.args)...)...)
		cmd.Dir = string(f)
		if got := testkit.Fails(t, cmd, tc.status, tc.stderr); strings.TrimSpace(got.Stdout) != tc.stdout || tc.stderr == "" && got.Stderr != "" {
			t.Errorf("%s gives:\n%s%s\nwant:\n%s", tc.args, got.Stdout, got.Stderr, tc.stdout)
		}
	}
}

// The cache holds neither side.
func TestDiffAndMeanFromS3(t *testing.T) {
	f, p := folder(t.TempDir()), s3Place(t)
	changed := slices.Clone(large)
	changed[len(changed)-1] ^= 0x80
	p.put("a.safetensors", large)
	p.put("b.safetensors", changed)
	run := func(status int, args ...string) string {
		cmd := testkit.NDFS(t, append(args, "--cache-size=1M", "--cache-dir", f.path("cache"))...)
		cmd.Env = append(os.Environ(), p.env...)
		return testkit.Fails(t, cmd, status).Stdout
	}
	testkit.Contains(t, run(1, "diff", p.url+"a.safetensors", p.url+"b.safetensors"), "differs in 1 of 6,291,456 elements", "at [5, 1048575]")
	run(0, "save", f.path("mean.npy"), "--mean", p.url+"a.safetensors", p.url+"b.safetensors")
	testkit.Contains(t, run(1, "diff", f.path("mean.npy"), p.url+"b.safetensors"), "differs in 1 of", "at [5, 1048575] (0 against")
}
