// Package doctor tests that `ndfs doctor` finds what is wrong with a host.
package doctor

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/fakecuda"
	"ndfs/internal/testkit/minio"
	"ndfs/internal/testkit/proxy"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// reports checks that each pattern matches the start of a line, with its spaces folded.
func reports(t *testing.T, report string, patterns ...string) {
	t.Helper()
	folded := regexp.MustCompile(" +").ReplaceAllString(report, " ")
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + pattern).MatchString(folded) {
			t.Errorf("no line matches %q in:\n%s", pattern, report)
		}
	}
}

// doctor runs the command, which must fail exactly if the line that it must print says so.
func doctor(t *testing.T, env []string, pattern string, args ...string) string {
	t.Helper()
	cmd, status := testkit.NDFS(t, append([]string{"doctor"}, args...)...), 0
	if cmd.Env = append(os.Environ(), env...); strings.HasPrefix(pattern, "FAIL") {
		status = 1
	}
	result := testkit.Fails(t, cmd, status)
	reports(t, result.Stdout, pattern)
	return result.Stdout + result.Stderr
}

func TestTheTrialMountLeavesNothing(t *testing.T) {
	temporary := t.TempDir()
	reports(t, doctor(t, []string{"TMPDIR=" + temporary}, "ok FUSE"), "(ok|note) passthrough", "ok cache /", "ok cache disk", "note store .*give a SOURCE")
	if left := testkit.Names(t, temporary); len(left) > 0 {
		t.Errorf("it left %q", left)
	}
}

func TestAHostThatIsNotReady(t *testing.T) {
	reports(t, testkit.Sandbox(t, t.TempDir(), `
mkdir -m 700 secret && mkdir small && mount -t tmpfs -o size=1m tmpfs small
mount -t tmpfs tmpfs /sbin
user ndfs doctor --cache-dir small/cache
user ndfs doctor --cache-dir small/cache --cache-size 1G
mkdir bare && mount -t ramfs -o mode=777 ramfs bare
user ndfs doctor --cache-dir bare/cache
fails user ndfs doctor --cache-dir secret/cache secret
chmod 600 /dev/fuse
fails user ndfs doctor --cache-dir small/cache
chmod 666 /dev/fuse
fails setpriv --bounding-set -sys_admin ./ndfs doctor
mount --bind /dev/null "$(command -v fusermount3)"
fails user ndfs doctor --cache-dir small/cache
fails grep ndfs-trial /proc/mounts
`),
		"ok FUSE", "note passthrough .*(mount as root|Linux 6.9)", "note fstab .*make install",
		"note cache .*that is memory", "note cache .*lower --cache-size", "FAIL cache .*--cache-dir.*permission denied",
		"note cache disk .*cannot allocate", "note cache disk .*cannot punch holes",
		"FAIL credentials .*secret.*must be able to read", "ndfs: 2 checks failed",
		"FAIL FUSE .*chmod 666 /dev/fuse", "FAIL FUSE .*--cap-add SYS_ADMIN", "FAIL FUSE .*install the fuse3 package")
}

func TestLocalSources(t *testing.T) {
	t.Chdir(t.TempDir())
	testkit.WriteParams(t, "dir/a.params", testkit.Arrays(1, 4)...)
	testkit.WriteFile(t, "dir/b.params", testkit.ReadFile(t, "dir/a.params")[:50])
	testkit.Must(t, os.Symlink("dir", "link"))
	doctor(t, nil, "ok store .*listed 2 names and read a byte", "link")
	doctor(t, nil, "ok store .*no file to try", t.TempDir())
	doctor(t, nil, "ok container", "dir/a.params")
	doctor(t, nil, "FAIL container .*b.params.*offset", "dir/b.params")
	doctor(t, nil, "FAIL store .*absent.*check the name", "absent")
	testkit.Fails(t, testkit.NDFS(t, "doctor", "ftp://x"), 2, "not a known kind")
}

func TestS3(t *testing.T) {
	file := filepath.Join(t.TempDir(), "a.params")
	testkit.WriteParams(t, file, testkit.Arrays(1, 4)...)
	bucket := minio.NewBucket(t)
	bucket.PutFile(t, "dir/a.params", file)
	between := proxy.HTTP(t, bucket.Addr)
	env, dir := bucket.EnvVia(between.URL()), bucket.URL("dir")
	with := func(more ...string) []string { return append(bucket.EnvVia(between.URL()), more...) }

	reports(t, doctor(t, env, "ok credentials the store accepts them", dir), "ok store .*listed 1 name and read a byte")
	doctor(t, env, "ok container", bucket.URL("dir/a.params"))
	doctor(t, env, "FAIL store .*check the name", bucket.URL("absent"))
	doctor(t, with("AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY="), "FAIL credentials .*no AWS credentials found", dir)
	const wrong = "not-the-secret"
	if report := doctor(t, with("AWS_SECRET_ACCESS_KEY="+wrong), "FAIL credentials .*--profile", dir); strings.Contains(report, wrong) {
		t.Errorf("the secret is in:\n%s", report)
	}

	// What the cache holds by now must not hide that the store gives no bytes.
	between.Set(proxy.Faults{RefuseEvery: 1, Only: proxy.IsObjectRead})
	doctor(t, env, "FAIL store", bucket.URL("dir/a.params"))
	between.Set(proxy.Faults{StallReply: true})
	doctor(t, env, "FAIL store .*no answer in 1s.*--endpoint-url", dir, "--timeout", "1s")
	between.Down()
	doctor(t, env, "FAIL store .*--endpoint-url", dir)
}

func TestCUDA(t *testing.T) {
	doctor(t, fakecuda.New(t).Env, "ok CUDA cuda:1 is .* with 4.0 GiB")
	doctor(t, fakecuda.New(t, "FAKECUDA_NO_EXPORT=1").Env, "note CUDA cuda:0 is .*: ")
	doctor(t, fakecuda.New(t, "FAKECUDA_DEVICES=0").Env, "note CUDA .*only staging")

	hung := fakecuda.New(t)
	hung.Fail("cuInit", fakecuda.Hang, 0)
	doctor(t, hung.Env, "FAIL CUDA .*did not answer in 1s", "--timeout", "1s")
}
