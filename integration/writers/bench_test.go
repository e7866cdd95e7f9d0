package writers_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
)

const (
	mib = 1 << 20
	gib = 1 << 30
	// torch.save puts the name in the file, so all turns use the same.
	checkpoint = "model.pt"
)

// saver is a job that holds 705 MB of weights.
type saver struct {
	*job
	b *testing.B
	// reference is what it saves to a plain folder.
	reference string
	size      int64
}

func startSaver(b *testing.B) saver {
	s := saver{job: startJob(b, "conda", "timed_writers"), b: b, reference: filepath.Join(b.TempDir(), checkpoint)}
	s.call(b, "save", s.reference)
	info, err := os.Stat(s.reference)
	testkit.Must(b, err)
	s.size = info.Size()
	return s
}

// until times a save until it has returned and the file is whole at stored.
func (s saver) until(stored string, save func()) time.Duration {
	testkit.WriteBack(s.b, filepath.Dir(stored))
	testkit.WarmMemory(s.b, 2*s.size)
	return testkit.Timed(func() {
		save()
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(2 * time.Millisecond) {
			if info, err := os.Stat(stored); err == nil && info.Size() == s.size {
				return
			} else if time.Now().After(deadline) {
				s.b.Fatalf("%s never came", stored)
			}
		}
	})
}

func (s saver) compare(stored string) {
	testkit.Output(s.b, testkit.Command(s.b, "cmp", s.reference, stored))
}

// uploader is one way to save to the bucket. It gives a folder to save in, and what to
// do after the save if that is not all.
type uploader struct {
	name string
	open func(b *testing.B, server *lights3.Server, scratch string) (dir string, finish, unmount func())
}

func viaNDFS(b *testing.B, server *lights3.Server, scratch string) (string, func(), func()) {
	m := testkit.MountEnv(b, server.Env(), server.URL(""), "--writable", "--spool-dir", filepath.Join(scratch, "spool"))
	return m.Dir, func() {}, m.Unmount
}

func viaMount(b *testing.B, scratch string, command func(dir string) *exec.Cmd) (string, func(), func()) {
	dir := filepath.Join(scratch, "mnt")
	testkit.Must(b, os.Mkdir(dir, 0o755))
	return dir, func() {}, testkit.MountWith(b, dir, command(dir))
}

// rclone is spared the checks of the whole file, which the server could not confirm.
func rclone(flags string) func(*testing.B, *lights3.Server, string) (string, func(), func()) {
	flags += " --s3-no-check-bucket --size-only --s3-disable-checksum --ignore-checksum --s3-use-multipart-etag=false --s3-use-unsigned-payload=true"
	return func(b *testing.B, server *lights3.Server, scratch string) (string, func(), func()) {
		return viaMount(b, scratch, func(dir string) *exec.Cmd {
			return server.Rclone(b.Context(), b, scratch, dir, strings.Fields(flags)...)
		})
	}
}

func s3fs(options string) func(*testing.B, *lights3.Server, string) (string, func(), func()) {
	return func(b *testing.B, server *lights3.Server, scratch string) (string, func(), func()) {
		return viaMount(b, scratch, func(dir string) *exec.Cmd {
			return server.S3FS(b.Context(), scratch, dir, options+",tmpdir="+scratch)
		})
	}
}

func s5cmd(flags string) func(*testing.B, *lights3.Server, string) (string, func(), func()) {
	return func(b *testing.B, server *lights3.Server, scratch string) (string, func(), func()) {
		args := slices.Concat([]string{"--endpoint-url", server.Endpoint(), "cp"}, strings.Fields(flags), []string{filepath.Join(scratch, checkpoint), server.URL(checkpoint)})
		cmd := server.Command(b.Context(), scratch, testkit.Tool(b, "s5cmd/bin/s5cmd"), args...)
		return scratch, func() { testkit.Output(b, cmd) }, func() {}
	}
}

// Each peer has the quickest of the settings that were tried on two cores.
var uploaders = []uploader{
	{"ndfs", viaNDFS},
	{"rclone", rclone("--s3-chunk-size 16M --s3-upload-concurrency 32")},
	{"s3fs", s3fs("parallel_count=32,multipart_size=11")},
	{"s5cmd", s5cmd("--concurrency 32 --part-size 11")},
}

// raceUploads returns each uploader's median seconds.
func raceUploads(b *testing.B, rounds int, check bool, uploaders []uploader) []float64 {
	s, bucket := startSaver(b), b.TempDir()
	server, stored := lights3.Start(b, bucket), filepath.Join(bucket, checkpoint)
	var turns []func() time.Duration
	for _, u := range uploaders {
		turn := func(keep bool) time.Duration {
			scratch := b.TempDir()
			defer os.RemoveAll(scratch)
			defer os.Remove(stored)
			dir, finish, unmount := u.open(b, server, scratch)
			defer unmount()
			server.Discard(!keep)
			server.Reset()
			took := s.until(stored, func() { s.call(b, "save", filepath.Join(dir, checkpoint)); finish() })
			counts := server.Counts()
			fmt.Printf("%s, keeping the bytes %t: %.3f s; %.1f MB in %d requests\n", u.name, keep, took.Seconds(), float64(counts.Received)/1e6, counts.Requests)
			if counts.Received < s.size {
				b.Fatalf("%s sent too little", u.name)
			}
			if keep {
				s.compare(stored)
			}
			return took
		}
		if check {
			turn(true)
		}
		turns = append(turns, func() time.Duration { return turn(false) })
	}
	return testkit.InTurns(rounds, turns...)
}

func BenchmarkSaveToS3(b *testing.B) {
	const title = "torch.save of 705 MB to S3: "
	seconds := raceUploads(b, 3, true, uploaders)
	for i, u := range uploaders {
		testkit.Figure(title+u.name+", seconds", seconds[i])
	}
	testkit.AtLeast(title+"speed against the better of rclone and s3fs", min(seconds[1], seconds[2])/seconds[0], 1.2)
	testkit.AtLeast(title+"speed against a local save and s5cmd cp", seconds[3]/seconds[0], 1)
}

func BenchmarkSaveToDisk(b *testing.B) {
	const title = "torch.save of 705 MB to a local source: "
	s, source := startSaver(b), onDisk(b)
	m, stored := source.mount(b), filepath.Join(source.url, checkpoint)
	turn := func(function, path string) func() time.Duration {
		return func() time.Duration {
			defer os.Remove(stored)
			defer s.compare(stored)
			return s.until(stored, func() { s.call(b, function, path) })
		}
	}
	seconds := testkit.InTurns(5, turn("save", m.Path(checkpoint)), turn("save_and_sync", stored))
	testkit.Figure(title+"ndfs, seconds", seconds[0])
	testkit.Figure(title+"a plain save and fsync, seconds", seconds[1])
	testkit.AtLeast(title+"speed against those", seconds[1]/seconds[0], 0.6)
}

func BenchmarkManyLargeWrites(b *testing.B) {
	const writers = 8
	bucket := b.TempDir()
	server := lights3.Start(b, bucket)
	server.Discard(true)
	m := store{url: server.URL(""), env: server.Env()}.mount(b)
	block, peak := testkit.Array{Shape: []int64{mib / 4}}.Bytes(), testkit.WatchMemory(m.Pid)
	var all errgroup.Group
	took := testkit.Timed(func() {
		for i := range writers {
			all.Go(func() error { return writeBlocks(m.Path(fmt.Sprint(i)), block, gib/mib) })
		}
		testkit.Must(b, all.Wait())
	})
	for i := range writers {
		if info, err := os.Stat(filepath.Join(bucket, fmt.Sprint(i))); err != nil || info.Size() != gib {
			b.Fatalf("file %d is not in the store: %v", i, err)
		}
	}
	testkit.Figure("8 files of 1 GiB to S3 at once: seconds", took.Seconds())
	testkit.AtMost("The same: the daemon's anonymous and shared memory, MiB", float64(peak())/mib, 256)
}

func writeBlocks(path string, block []byte, count int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	for i := 0; i < count && err == nil; i++ {
		_, err = file.Write(block)
	}
	return errors.Join(err, file.Close())
}
