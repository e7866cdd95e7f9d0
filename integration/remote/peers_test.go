package remote_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/minio"
)

// readLimit cuts short a run that is hopelessly slow.
const readLimit = 12 * time.Second

// piece is a range of a file. A negative offset counts from its end.
type piece struct {
	path   string
	offset int64
	want   []byte
}

// timedRead has another process read the pieces, by "read" or "mmap". A run that
// was not cut short at readLimit must have found the right bytes.
func timedRead(b *testing.B, how string, pieces ...piece) time.Duration {
	b.Helper()
	var ranges [][]any
	var want uint32
	for _, p := range pieces {
		p.want = p.want[:len(p.want)&^3]
		ranges = append(ranges, []any{p.path, p.offset, len(p.want)})
		for i := 0; i < len(p.want); i += 4 {
			want += binary.LittleEndian.Uint32(p.want[i:])
		}
	}
	input, err := json.Marshal(ranges)
	testkit.Must(b, err)
	cmd := testkit.Command(b, testkit.Tool(b, "conda/bin/python"), "testdata/read.py", how, fmt.Sprint(readLimit.Seconds()))
	cmd.Stdin = bytes.NewReader(input)
	var seconds float64
	var sum int64
	if _, err := fmt.Sscan(testkit.Output(b, cmd), &seconds, &sum); err != nil || (sum >= 0 && sum != int64(want)) {
		b.Fatalf("%s: the bytes add up to %d, want %d: %v", pieces[0].path, sum, want, err)
	}
	return min(time.Duration(seconds*float64(time.Second)), readLimit)
}

// peer is another program that mounts a bucket.
type peer struct {
	name    string
	command func(b *testing.B, bucket, endpoint, dir, scratch string) []string
}

var peers = []peer{
	{"rclone", rclone()},
	{"rclone, 16 streams of 4M", rclone("--vfs-read-chunk-streams", "16", "--vfs-read-chunk-size", "4M")},
	{"s3fs", func(_ *testing.B, bucket, endpoint, dir, scratch string) []string {
		return []string{"s3fs", bucket, dir, "-f", "-o", "ro,use_path_request_style,url=" + endpoint + ",tmpdir=" + scratch}
	}},
}

func rclone(flags ...string) func(*testing.B, string, string, string, string) []string {
	return func(b *testing.B, bucket, endpoint, dir, _ string) []string {
		return append([]string{
			testkit.Tool(b, "conda/bin/rclone"), "mount", ":s3:" + bucket, dir, "--read-only", "--config", os.DevNull,
			"--s3-provider", "Minio", "--s3-endpoint", endpoint,
		}, flags...)
	}
}

// mounted runs work on a fresh mount of the peer's.
func (p peer) mounted(b *testing.B, bucket *minio.Bucket, endpoint string, work func(dir string)) {
	dir, scratch := b.TempDir(), b.TempDir()
	command := p.command(b, bucket.Name, endpoint, dir, scratch)
	cmd := testkit.Command(b, command[0], command[1:]...)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + scratch, "AWS_EC2_METADATA_DISABLED=true",
		"RCLONE_S3_ACCESS_KEY_ID=" + bucket.AccessKey, "RCLONE_S3_SECRET_ACCESS_KEY=" + bucket.SecretKey,
		"AWSACCESSKEYID=" + bucket.AccessKey, "AWSSECRETACCESSKEY=" + bucket.SecretKey,
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr = &log, &log
	testkit.Must(b, cmd.Start())
	defer func() {
		if err := exec.Command("fusermount3", "-uz", dir).Run(); err != nil {
			b.Errorf("unmounting %s: %v", p.name, err)
		}
		_ = cmd.Process.Kill() // with whatever it is still fetching
		if _ = cmd.Wait(); b.Failed() {
			b.Log(&log)
		}
	}()
	testkit.Eventually(b, p.name+" to mount", func() bool {
		_, err := os.Stat(filepath.Join(dir, "models", modelName))
		return err == nil
	})
	work(filepath.Join(dir, "models"))
}
