package link_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
)

// contender is one way to get the checkpoint, from nothing.
type contender struct {
	name string
	run  func(t *turn)
}

// rivals are contenders of which the fastest counts.
type rivals struct {
	title      string
	contenders []contender
}

var (
	ndfs = contender{"ndfs", func(t *turn) { mountNDFS(t, func(place) {}) }}
	// ndfsListed shows what finding the tensors costs, by leaving it out.
	ndfsListed = contender{"ndfs-listed", func(t *turn) { mountNDFS(t, func(p place) { testkit.Names(t.b, p.tensors) }) }}
	// ndfsCached shows what the kernel's side of the mount costs, by leaving out the store.
	ndfsCached = contender{"ndfs-cached", func(t *turn) {
		mountNDFS(t, func(p place) {
			testkit.Output(t.b, testkit.NDFS(t.b, "prefetch", p.tensors))
			testkit.WriteBack(t.b, t.scratch)
		})
	}}
	// ndfsUser has the kernel's readahead of a mount that root did not make.
	ndfsUser = contender{"ndfs-user", func(t *turn) {
		mountNDFS(t, func(p place) {
			var stat unix.Stat_t
			testkit.Must(t.b, unix.Stat(filepath.Dir(filepath.Dir(p.file)), &stat))
			if os.Geteuid() == 0 {
				setting := fmt.Sprintf("/sys/class/bdi/%d:%d/read_ahead_kb", unix.Major(stat.Dev), unix.Minor(stat.Dev))
				testkit.Must(t.b, os.WriteFile(setting, []byte("128"), 0))
			}
		})
	}}

	mounts = rivals{"the best other mount", []contender{
		// Without its cache, rclone takes minutes over a mapped file.
		{"rclone", func(t *turn) { rclone(t) }},
		{"rclone-cache", func(t *turn) { rclone(t, "--vfs-cache-mode", "full", "--cache-dir", t.dir("cache")) }},
		{"s3fs", func(t *turn) { s3fs(t, "tmpdir="+t.dir("tmp")) }},
		{"s3fs-cache", func(t *turn) { s3fs(t, "use_cache="+t.dir("cache")) }},
	}}
	peers     = rivals{"the best peer", slices.Concat(mounts.contenders, []contender{{"s5cmd", s5cmd}, {"runai", runai}})}
	localFile = rivals{"a local file", []contender{{"local", func(t *turn) { t.work(t, place{file: t.original}) }}}}
)

func mountNDFS(t *turn, prepare func(place)) {
	m := testkit.MountEnv(t.b, t.server.Env(), t.server.URL(folder), append([]string{"--cache-dir", t.dir("cache")}, t.flags...)...)
	defer m.Unmount()
	t.daemon = m.Pid
	p := place{file: m.Path(".ndfs/files", t.name), tensors: m.Path(t.name)}
	prepare(p)
	t.work(t, p)
}

func rclone(t *turn, flags ...string) {
	dir := t.dir("mnt")
	flags = append([]string{"--read-only", "--vfs-read-chunk-streams", "16", "--vfs-read-chunk-size", "4M"}, flags...)
	mountPeer(t, dir, t.server.Rclone(t.ctx, t.b, t.scratch, dir, flags...))
}

func s3fs(t *turn, option string) {
	dir := t.dir("mnt")
	mountPeer(t, dir, t.server.S3FS(t.ctx, t.scratch, dir, option+",ro,parallel_count=64,multipart_size=11"))
}

// mountPeer runs the workload while a command keeps the bucket mounted at dir.
func mountPeer(t *turn, dir string, cmd *exec.Cmd) {
	defer testkit.MountWith(t.b, dir, cmd)()
	// Like ndfs, it has seen the folder and not yet the file.
	_, err := os.Stat(filepath.Join(dir, folder))
	testkit.Must(t.b, err)
	t.work(t, place{file: filepath.Join(dir, t.key())})
}

func s5cmd(t *turn) {
	file := filepath.Join(t.scratch, t.name)
	cmd := t.command(testkit.Tool(t.b, "s5cmd/bin/s5cmd"), "--endpoint-url", t.server.Endpoint(),
		"cp", "--concurrency", fmt.Sprint(streams), "--part-size", fmt.Sprint(t.size/streams/mib+1), t.server.URL(t.key()), file)
	t.work(t, place{file: file, download: func() { t.must(cmd, cmd.Run()) }})
}

// runai has no file to offer. It gives the same private tensors through its own loader.
func runai(t *turn) {
	t.python("runai", t.server.URL(t.key()), 1, nil, "PYTHONPATH="+testkit.Tool(t.b, "runai"),
		"RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING=0", "RUNAI_STREAMER_CONCURRENCY=1") // one client has about 22 GETs under way
}
