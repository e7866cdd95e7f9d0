// Package tools checks that everyday programs find a mount to be like a read-only disk.
package tools

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/minio"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// run runs a script in a directory, with an empty one in $out. The script must
// succeed with no warning.
func run(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := testkit.Command(t, "bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "LC_ALL=C", "out="+t.TempDir())
	result := testkit.Finish(t, cmd)
	if result.Status != 0 || result.Stderr != "" {
		t.Errorf("in %s: %s\nexit status %d\n%.2000s%.2000s", dir, script, result.Status, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// npy returns the file that NumPy's format gives a float32 matrix.
func npy(a testkit.Array) []byte {
	header := fmt.Sprintf("{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d), }", a.Shape[0], a.Shape[1])
	return fmt.Appendf(nil, "\x93NUMPY\x01\x00\x76\x00%-117s\n%s", header, a.Bytes())
}

// trees returns a source, and what its mount must look like, made without ndfs.
func trees(t *testing.T, links bool) (source, disk string) {
	source, disk = t.TempDir(), t.TempDir()
	for name, arrays := range map[string][]testkit.Array{
		"large.params":         testkit.Arrays(2, 1025, 1024),
		"runs/a b/many.params": testkit.Arrays(300, 3, 5),
		"runs/empty.params":    nil,
	} {
		testkit.WriteParams(t, filepath.Join(source, name), arrays...)
		testkit.Must(t, os.MkdirAll(filepath.Join(disk, name), 0o755))
		for _, a := range arrays {
			testkit.WriteFile(t, filepath.Join(disk, name, a.Name+".npy"), npy(a))
		}
	}
	for _, root := range []string{source, disk} {
		testkit.WriteFile(t, filepath.Join(root, "config.json"), []byte("{}\n"))
		testkit.WriteFile(t, filepath.Join(root, "runs/.empty"), nil)
		testkit.WriteFile(t, filepath.Join(root, "runs/é.dat"), testkit.Arrays(1, 700_001)[0].Bytes())
		if links {
			testkit.Must(t, os.Symlink("runs", filepath.Join(root, "latest")))
			testkit.Must(t, os.Symlink("nowhere", filepath.Join(root, "dangling")))
		}
	}
	return source, disk
}

// sameOutput holds scripts that print the same in a mount as on a disk.
var sameOutput = map[string]string{
	"find":      `find . -type f -printf '%p %s %n\n' -o -printf '%p %y %l\n' | sort; find . -empty | sort; find . -name 't29*' -size -2 | sort`,
	"du":        `find . -type f -print0 | du --files0-from - --bytes --total | tail -1; du --inodes --summarize; du --block-size 1M large.params`,
	"sha256sum": `find . -type f -print0 | sort -z | xargs -0 sha256sum`,
	"ls":        `ls -AR`,
}

// copies holds scripts that copy the tree to $out.
var copies = map[string]string{
	"tar":      `tar -cf - . | tar -C "$out" -xf - && tar -C "$out" -cf - . | tar --compare -f -`,
	"tar -S":   `tar --sparse --xattrs -cf - . | tar -C "$out" -xf -`,
	"cp -r":    `cp -r . "$out"`,
	"cp -a":    `cp -a . "$out"`,
	"rsync -a": `rsync -a ./ "$out" && test -z "$(rsync -a --itemize-changes ./ "$out")"`,
}

func checkTools(t *testing.T, mount, disk string) {
	for name, script := range sameOutput {
		if got, want := run(t, mount, script), run(t, disk, script); got != want || got == "" {
			t.Errorf("%s printed\n%.1000s\nand on a disk\n%.1000s", name, got, want)
		}
	}
	run(t, mount, `diff -r --no-dereference . "$1"`, disk)
	for _, script := range copies {
		// A copy keeps the read-only modes, which would stop an ordinary user's clean-up.
		run(t, mount, `trap 'chmod -R u+w "$out"' EXIT`+"\n{ "+script+`; } || exit; diff -r --no-dereference "$out" "$1"`, disk)
	}
	for _, change := range []string{"touch new", "mkdir large.params/new", "rm -f config.json", "mv runs other", "chmod 600 config.json", "ln -s a b", "truncate -s 0 large.params/t0.npy"} {
		testkit.Contains(t, run(t, mount, "! "+change+" 2>&1"), "Read-only file system")
	}
}

func TestOnALocalSource(t *testing.T) {
	source, disk := trees(t, true)
	m := testkit.Mount(t, source)
	checkTools(t, m.Dir, disk)
	// A backup of the uninterpreted files is a backup of the source.
	run(t, m.Dir, `diff -r --no-dereference .ndfs/files "$1"`, source)
	checkQuiet(t, m)
}

func TestOnS3(t *testing.T) {
	source, disk := trees(t, false)
	bucket := minio.NewBucket(t)
	bucket.PutFile(t, "tree", source)
	m := testkit.MountEnv(t, bucket.Env(), bucket.URL("tree"))
	checkTools(t, m.Dir, disk)
	checkQuiet(t, m)
}

func checkQuiet(t *testing.T, m *testkit.Mounted) {
	if log := m.Log(); strings.Contains(log, "level=WARN") || strings.Contains(log, "level=ERROR") {
		t.Errorf("the daemon logged:\n%s", log)
	}
}

// fio writes blocks that each hold their offset and checksum, and then finds them
// in a tensor by each way of reading.
func TestFio(t *testing.T) {
	const job = `fio --name job --size 8M --bs 16k --verify crc32c --verify_state_save 0 --verify_fatal 1 --minimal --aux-path "$out" `
	source, array := t.TempDir(), testkit.Arrays(1, 1024, 2048)[0]
	run(t, source, job+`--rw write --do_verify 0 --filename blocks`)
	blocks, header := testkit.ReadFile(t, filepath.Join(source, "blocks")), npy(array)[:128]
	testkit.WriteFile(t, filepath.Join(source, "blocks.weights"), append(header, blocks...))
	blocks[len(blocks)/2+999]++
	testkit.WriteFile(t, filepath.Join(source, "wrong"), blocks)

	m := testkit.Mount(t, source, "--containers", "*.weights")
	const read = job + `--readonly --allow_file_create 0 --filename "$1" `
	for _, file := range []string{"blocks.weights/data.raw", "blocks"} {
		for _, how := range []string{"--rw read", "--rw randread --numjobs 4", "--rw randread --ioengine mmap", "--rw randread --ioengine libaio --iodepth 16 --direct 1"} {
			// The terse report starts: version, fio's version, name, group, error, KiB read.
			testkit.Contains(t, run(t, m.Dir, read+how, file), ";job;0;0;8192;")
		}
	}
	testkit.Contains(t, run(t, m.Dir, "! "+read+"--rw read 2>&1", "wrong"), "verify failed")
	checkQuiet(t, m)
}
