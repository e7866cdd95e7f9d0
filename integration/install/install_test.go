// Package install tests each way of installing ndfs, from a git clone and in
// namespaces that leave the host as it was.
package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// offline makes pip use the tools that are installed, and fetch none.
const offline = "--no-build-isolation --no-index"

func shell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := testkit.Command(t, "bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir = dir
	return testkit.Output(t, cmd)
}

// freshClone commits the working tree to a new repository, and clones that.
func freshClone(t *testing.T) (url, clone string) {
	dir := t.TempDir()
	shell(t, dir, `
git init --quiet --bare origin
git --git-dir origin --work-tree "$1" add --all
git --git-dir origin --work-tree "$1" -c user.name=test -c user.email= -c commit.gpgsign=false commit --quiet --no-verify --message test
git --git-dir origin tag v1.2.3
git clone --quiet "file://$PWD/origin" clone`, testkit.Root())
	return "file://" + filepath.Join(dir, "origin"), filepath.Join(dir, "clone")
}

// newPython returns an interpreter of a new environment, with the client installed.
func newPython(t *testing.T, client string) string {
	dir := t.TempDir()
	testkit.Python(t, "-m", "venv", "--system-site-packages", "--without-pip", dir)
	shell(t, dir, `bin/python -m pip install --quiet `+offline+` "$1"`, client)
	return filepath.Join(dir, "bin/python")
}

// hostPrelude covers the host's folders with ones that forget what is written.
const hostPrelude = `
mkdir layers && mount -t tmpfs tmpfs layers
for top in usr etc var bin sbin lib; do
	[ -L /$top ] && continue
	mkdir layers/$top layers/$top.work
	mount -t overlay overlay -o "lowerdir=/$top,upperdir=layers/$top,workdir=layers/$top.work" /$top
done
mount -t tmpfs tmpfs /run
rm ndfs
bare() { env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$@"; }
`

// mainJob mounts from fstab with no HOME, and uses each installed part.
const mainJob = `
bare ndfs --version
echo "$PWD/src $PWD/mnt ndfs _netdev,nofail,log-file=$PWD/log 0 0" >/etc/fstab
bare mount "$PWD/mnt"
bare cmp mnt/model.params/t1.raw t1.raw
bare "$python" -I "$job" mnt
bare umount mnt
bare ndfs doctor
gzip -dc "$prefix/share/man/man1/ndfs-mount.1.gz" "$prefix/share/man/man8/mount.ndfs.8.gz" | grep '^\.TH'
bash -c ". $prefix/share/bash-completion/completions/ndfs && complete -p ndfs"
grep ^ExecStart= "$prefix/lib/systemd/system/ndfs@.service"
`

// onAHost installs beneath prefix, runs the main job, and removes again. The
// scripts find what they install from in $from.
func onAHost(t *testing.T, python, from, prefix, install, remove string) {
	dir, arrays := t.TempDir(), testkit.Arrays(2, 64, 32)
	testkit.WriteParams(t, filepath.Join(dir, "src/model.params"), arrays...)
	testkit.WriteFile(t, filepath.Join(dir, "t1.raw"), arrays[1].Bytes())
	script := strings.Join([]string{
		`python=$1 job=$2 from=$3 prefix=$4`, hostPrelude, install, mainJob, remove,
		`fails test -e /sbin/mount.ndfs; fails grep . <(find layers/usr ! -type d ! -type c -name '*ndfs*')`,
	}, "\n")
	printed := testkit.Sandbox(t, dir, script, python, filepath.Join(testkit.Root(), "integration/install/testdata/job.py"), from, prefix)
	testkit.Contains(t, printed, "1.2.3", "the job is done", "/sbin/mount.ndfs is installed", "NDFS-MOUNT", "MOUNT.NDFS",
		"__start_ndfs", "ExecStart="+prefix+"/bin/ndfs mount")
}

func only(t *testing.T, pattern string) string {
	t.Helper()
	matches, _ := filepath.Glob(pattern)
	if len(matches) != 1 {
		t.Fatalf("%s matches %q", pattern, matches)
	}
	return matches[0]
}

func TestInstalling(t *testing.T) {
	// An outer make must not pass its own variables on.
	t.Setenv("MAKEFLAGS", "")
	url, clone := freshClone(t)
	shell(t, clone, `make dist NFPM="$1" DIST_PYTHON="$2" PIP_FLAGS="$3"`, testkit.Tool(t, "bin/nfpm"), testkit.Tool(t, "conda/bin/python"), offline)
	dist := filepath.Join(clone, "build/dist")
	wheel := only(t, dist+"/ndfs-*-py3-none-linux_*.whl")
	withWheel := newPython(t, wheel)

	t.Run("the wheel alone", func(t *testing.T) { checkWheelAlone(t, wheel) })
	t.Run("the package and the wheel", func(t *testing.T) {
		if _, err := exec.LookPath("dpkg"); err != nil {
			t.Skip("needs dpkg")
		}
		deb := only(t, dist+"/ndfs_1.2.3_*.deb")
		testkit.Contains(t, shell(t, dist, `dpkg-deb --field "$1" Depends`, deb), "fuse3")
		// The host's triggers would only rebuild its index of man pages.
		onAHost(t, withWheel, deb, "/usr", `dpkg --no-triggers --install "$from" && dpkg --verify ndfs`, `dpkg --no-triggers --purge ndfs`)
	})
	t.Run("the tarball", func(t *testing.T) {
		onAHost(t, withWheel, only(t, dist+"/ndfs-1.2.3-linux-*.tar.gz"), "/usr/local", `
tar -C /usr/local --strip-components 1 --no-overwrite-dir --keep-directory-symlink -xf "$from"
ln -s /usr/local/bin/ndfs /sbin/mount.ndfs`, `make -C `+clone+` uninstall`)
	})
	t.Run("make install and the client from a git URL", func(t *testing.T) {
		python := newPython(t, "git+"+url+"#subdirectory=python")
		testkit.Contains(t, shell(t, t.TempDir(), `PATH= "$1" -I -m ndfs --version`, python), "ndfs version")
		onAHost(t, python, clone, "/usr/local", `make -C "$from" install`, `make -C "$from" uninstall`)
	})

	stage := t.TempDir()
	// PATH lacks Go, as sudo's does, and umask is a strict one.
	shell(t, clone, `umask 077 && PATH=/usr/bin:/bin GOFLAGS= make install DESTDIR="$1" PREFIX=/opt/ndfs`, stage)
	t.Run("DESTDIR, PREFIX and SBINDIR", func(t *testing.T) {
		testkit.Contains(t, shell(t, stage, `opt/ndfs/bin/ndfs --version && sbin/mount.ndfs --help`), "1.2.3", "mount.ndfs SOURCE DIR")
		if private := shell(t, stage, `find . -mindepth 1 ! -perm -o+r`); private != "" {
			t.Errorf("others cannot read:\n%s", private)
		}
		other := t.TempDir()
		shell(t, clone, `PATH=/usr/bin:/bin make install PREFIX="$1" SBINDIR="$1/helpers" && test -x "$1/helpers/mount.ndfs"`, other)
	})
	t.Run("man pages", func(t *testing.T) { checkManPages(t, filepath.Join(stage, "opt/ndfs/share/man/man1")) })
}

// checkManPages looks for each command, and each of its flags and examples.
func checkManPages(t *testing.T, dir string) {
	commands := regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`).FindAllStringSubmatch(testkit.Run(t, "--help"), -1)
	if len(commands) < 10 {
		t.Fatalf("found the commands %q", commands)
	}
	unescape := strings.NewReplacer(`\-`, "-", `\&`, "", `\\`, `\`)
	for _, command := range commands {
		if name := command[1]; name != "help" && name != "completion" {
			page := unescape.Replace(shell(t, dir, `gzip -dc "ndfs-$1.1.gz"`, name))
			testkit.Contains(t, page, regexp.MustCompile(`--[a-z-]+|ndfs `+name+` [a-z./].*`).FindAllString(testkit.Run(t, name, "--help"), -1)...)
		}
	}
}

func TestVulncheck(t *testing.T) {
	script, module, database := filepath.Join(testkit.Root(), "scripts/vulncheck.sh"), t.TempDir(), t.TempDir()
	testkit.Tool(t, "bin/govulncheck")
	testkit.WriteFile(t, filepath.Join(module, "go.mod"), []byte("module m\n\ngo 1.26\n"))
	testkit.WriteFile(t, filepath.Join(module, "main.go"), []byte("package main\n\nimport \"errors\"\n\nfunc main() { _ = errors.New(\"\") }\n"))
	run := func() testkit.Result {
		cmd := testkit.Command(t, script, "file://"+database, "./...")
		cmd.Dir = module
		return testkit.Finish(t, cmd)
	}
	if result := run(); result.Status != 0 || !strings.Contains(result.Stderr, "SKIPPED") {
		t.Errorf("with no database: %+v", result)
	}
	testkit.Must(t, os.CopyFS(database, os.DirFS("testdata/vulndb")))
	if result := run(); result.Status == 0 || !strings.Contains(result.Stdout, "GO-0000-0001") {
		t.Errorf("with a database that lists errors.New: %+v", result)
	}
}
