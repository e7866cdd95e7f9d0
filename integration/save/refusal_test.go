package save

import (
	"bytes"
	"encoding/binary"
	"os"
	"slices"
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

func safetensors(header, data string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+data...)
}

func TestRefusalsWriteNothing(t *testing.T) {
	f := folder(t.TempDir())
	testkit.WriteParams(t, f.path("in.params"), testkit.Arrays(2, 2, 3)...)
	stream := safetensors(`{"c":{"dtype":"C64","shape":[1],"data_offsets":[0,8]}}`, "12345678")
	testkit.WriteFile(t, f.path("complex.safetensors"), stream)
	testkit.WriteFile(t, f.path("page.params"), []byte("<!DOCTYPE html><title>Not found</title>"))
	testkit.WriteFile(t, f.path("folder.npz/file"), nil)
	m := testkit.Mount(t, f.path("folder.npz"))
	names, old := testkit.Names(t, string(f)), testkit.ReadFile(t, f.path("in.params"))

	for _, tc := range []struct {
		args   string
		stdin  []byte
		status int
		phrase string
	}{
		{"out.npz", nil, 2, `takes one DEST and at least one PATH, but was given only "out.npz"`},
		{"out.pt in.params", nil, 2, "must end in one of .mshadow, .npy, .npz, .params, .safetensors"},
		{"out.npz/ in.params", nil, 2, "must end in"},
		{"ftp://host/out.npz in.params", nil, 2, "not a known kind of location"},
		{"out.npz in.params --rename t0", nil, 2, "OLD=NEW"},
		{"out.npz in.params --rename t0=a --rename t0=b", nil, 2, `twice for "t0"`},
		{"out.npz in.params --rename t0=a --list", nil, 2, "--rename and --list cannot be used together"},
		{"out.npz in.params --rename t0=a --concat a", nil, 2, "--rename and --concat cannot be used together"},
		{"out.npz in.params --concat=", nil, 2, "needs a name"},
		{"out.npz - -", stream, 2, "only once"},
		{"out.npz in.params --dtype int8", nil, 2, "expected float16, bfloat16, float32 or float64"},
		{"out.npz in.params --include [9-0]", nil, 2, "is not a pattern"},
		{"out.npz in.params --metadata a=b", nil, 2, "has no room for it"},
		{"out.safetensors in.params --metadata a", nil, 2, "expected KEY=VALUE"},
		{"out.safetensors in.params --metadata a=1 --metadata a=2", nil, 2, "already has a value"},
		{"out.safetensors in.params --metadata ndfs.nested.v1=1", nil, 2, "for ndfs itself"},
		{"out.npz in.params --max-shard-size 1G", nil, 2, "ends in .safetensors"},
		{"out.safetensors in.params --max-shard-size 0", nil, 2, "a size above 0"},
		{"out.npz in.params - --mean", stream, 2, "--mean cannot take the PATH -"},
		{"out.npz in.params --mean --concat a", nil, 2, "cannot be used together"},

		{"in.params in.params/t0.npy", nil, 1, "file exists (--force replaces it)"},
		{"--force folder.npz in.params", nil, 1, "is a directory"},
		{"absent/out.npz in.params", nil, 1, "absent/out.npz: no such file"},
		{m.Path("out.npz") + " in.params", nil, 1, "a read-only mount of ndfs; mount it with --writable"},

		{"out.npz in.params absent.params", nil, 1, "absent.params"},
		{"out.npz page.params", nil, 1, "an HTML page"},
		{"out.npz .", nil, 1, "complex.safetensors"},
		{"out.npz in.params/t0@9.npy", nil, 1, "out of"},
		{"out.npz in.params in.params/t1@0.npy", nil, 1, `two tensors are named "t1"`},
		{"out.npz in.params --rename t0=t1", nil, 1, `two tensors are named "t1"`},
		{"out.npz in.params --rename t2=a", nil, 1, `named "t2"`},
		{"out.npz --concat a in.params in.params/t0@:,1:.npy", nil, 1, "shape [2 2] cannot be joined to the shape [2 3]"},
		{"out.npz --concat a in.params in.params/t0@float16.npy", nil, 1, "float16 cannot be joined to the float32"},
		{"out.npz --concat a in.params/t0@0,0.npy", nil, 1, "a scalar"},
		{"--force in.params complex.safetensors", nil, 1, `tensor "c": an MXNet file cannot hold complex64`},
		{"out.safetensors in.params --rename t0=__metadata__", nil, 1, "cannot hold that name"},
		{"out.npz in.params --include t0 --include x*", nil, 1, `no tensor's name matches "x*"`},
		{"out.npz in.params --exclude t*", nil, 1, "no tensor is left"},
		{"out.npz in.params --strip-prefix x", nil, 1, `no tensor's name starts with "x"`},
		{"out.npz in.params --strip-prefix t0", nil, 1, "no name left"},
		{"out.npz in.params --strip-prefix t --rename t0=1", nil, 1, `two tensors are named "1"`},
		{"out.npz --mean in.params in.params/t0.npy", nil, 1, `"t1" cannot be averaged: input 1 has it, and input 2 does not`},
		{"out.npz --mean in.params/t0.npy in.params/t0@0.npy", nil, 1, "its shape is [2, 3] in input 1, and [3] in input 2"},
		{"out.npz --mean in.params/t0.npy in.params/t0@float16.npy", nil, 1, "float16 in input 2; name a type"},
		{"out.safetensors in.params --max-shard-size 1 --rename t1=__metadata__", nil, 1, "cannot hold that name"},
		{"absent/out.safetensors in.params --max-shard-size 1", nil, 1, "no such file"},
		{"out.npy in.params", nil, 1, "one tensor, not 2"},
		{"out.mshadow in.params/t0@float64.npy", nil, 1, "float32, not float64"},

		{"out.npz -", nil, 1, "standard input: the stream is empty"},
		{"out.npz -", old, 1, "expected a safetensors stream"},
		{"out.npz -", stream[:len(stream)-3], 1, `cut short in tensor "c": 3 bytes are missing`},
		{"out.npz -", slices.Concat(stream, stream), 1, "goes on after its last tensor"},
	} {
		t.Run(strings.Replace(tc.args, m.Dir, "MOUNT", 1), func(t *testing.T) {
			cmd := f.save(t, tc.args)
			cmd.Stdin = bytes.NewReader(tc.stdin)
			testkit.Fails(t, cmd, tc.status, tc.phrase)
			if now := testkit.Names(t, string(f)); !slices.Equal(now, names) || !bytes.Equal(testkit.ReadFile(t, f.path("in.params")), old) {
				t.Errorf("the folder holds %q, or in.params has changed", now)
			}
		})
	}
}

// TestFullDisk mounts a small disk that only the shell and its children see.
func TestFullDisk(t *testing.T) {
	f := folder(t.TempDir())
	testkit.WriteParams(t, f.path("in.params"), testkit.Arrays(4, 1<<18)...)
	for name, tc := range map[string]struct{ limit, phrase string }{
		"from the start": {"mount -t tmpfs -o size=1m small disk", "no space left on device"},
		// Space is reserved beforehand, so a limit stands in for a disk that cannot do that.
		"in the middle": {"ulimit -f 4096", "file too large"},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Must(t, os.MkdirAll(f.path("disk"), 0o755))
			script := tc.limit + ` && cd disk && echo old >old.npz &&
				for dest in old.npz new.params; do "$0" save --force $dest ../in.params; echo $?; done; ls -A; cat old.npz`
			cmd := testkit.Command(t, "unshare", "--map-root-user", "--mount", "sh", "-c", script, testkit.Binary())
			cmd.Dir = string(f)
			if result := testkit.Fails(t, cmd, 0, tc.phrase); result.Stdout != "1\n1\nold.npz\nold\n" {
				t.Errorf("statuses, names and the old file are %q", result.Stdout)
			}
		})
	}
}
