package local

import (
	"os"
	"path/filepath"
	"testing"

	"ndfs/internal/testkit"
)

// inSandbox runs a script in a testkit.Sandbox, beside src and mnt.
func inSandbox(t *testing.T, script string, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	testkit.Must(t, os.Rename(checkpoints(t), filepath.Join(dir, "src")))
	return testkit.Sandbox(t, dir, script, args...)
}

func TestAnOrdinaryUserMountsThroughFusermount(t *testing.T) {
	out := inSandbox(t, `
mv src 'a,b'
cp a,b/model.params a,b/secret.params && cp a,b/model.params a,b/secret.bin && chmod 600 a,b/secret.*
user ndfs mount 'a,b' mnt
grep fuse.ndfs /proc/mounts
user cat mnt/notes.txt
user cmp mnt/model.params/.ndfs/source a,b/model.params
user cmp mnt/model.params/arg:w.raw a,b/model.params --ignore-initial 0:64 --bytes 1200000
fails stranger ls mnt
fails user ls mnt/secret.params
fails user stat mnt/secret.bin
user cat mnt/secret.params/.ndfs/error
chmod 644 a,b/secret.*
user ls mnt/secret.bin mnt/secret.params >/dev/null
user ndfs status mnt
user ndfs unmount mnt

user ndfs mount 'a,b' mnt
kill -9 "$(user sed -n 's/.*"pid": \([0-9]*\).*/\1/p' mnt/.ndfs/status.json)"
while user stat -f mnt >/dev/null 2>&1; do sleep 0.05; done
user ndfs mount 'a,b' mnt
user sh -c 'exec 3<mnt/notes.txt; ! ndfs unmount mnt 2>&1 && ndfs unmount --force mnt'
fails grep -q "$PWD/mnt" /proc/mounts
`)
	testkit.Contains(t, out, "a,b ", "ro,nosuid,nodev", "user_id=65534", "plain\n", "'mnt': Permission denied",
		"secret.params': Permission denied", "secret.bin': Permission denied", "secret.params: permission denied", "is busy")
}

// The helper here notes its process group, which is that of the daemon as it mounts.
// autofs lets only the automounter's group near a mount point that is not yet mounted.
func TestTheHelperOfFUSE2IsUsedFromTheCallersProcessGroup(t *testing.T) {
	inSandbox(t, `
mkdir real && mount -t tmpfs tmpfs real && cp -p "$(command -v fusermount3)" real/fusermount
mount --bind /dev/null "$(command -v fusermount3)"
printf '#!/bin/sh\nread -r _ _ _ _ group _ </proc/self/stat; echo $group >%s/group; exec %s/real/fusermount "$@"' "$PWD" "$PWD" >fusermount
chmod a+rx fusermount
user setsid --wait sh -c 'echo $$ >caller; ndfs mount src mnt'
cmp group caller
user cmp mnt/notes.txt src/notes.txt
daemon=$(user sed -n 's/.*"pid": \([0-9]*\).*/\1/p' mnt/.ndfs/status.json)
test "$(cut -d ' ' -f 6 /proc/$daemon/stat)" = "$daemon"
user ndfs unmount mnt
`)
}

func TestAllowOther(t *testing.T) {
	out := inSandbox(t, `
./ndfs mount src mnt
fails user cat mnt/notes.txt
./ndfs unmount mnt
./ndfs mount src mnt -o allow_other
user cat mnt/notes.txt
./ndfs unmount mnt
: >fuse.conf && mount --bind fuse.conf /etc/fuse.conf
fails user ndfs mount src mnt --allow-other
echo user_allow_other >fuse.conf
user ndfs mount src mnt --allow-other
stranger ls mnt/model.params
user ndfs unmount mnt
`)
	testkit.Contains(t, out, "Permission denied\nplain\n", "user_allow_other", "have root add that line", "arg:w.npy")
}

func TestAMachineThatIsNotReadySaysWhatToDo(t *testing.T) {
	out := inSandbox(t, `
mkdir theirs
fails user ndfs mount src theirs
chmod 600 /dev/fuse
fails user ndfs mount src mnt
chmod 666 /dev/fuse
for helper in $(readlink -f $(command -v fusermount3 fusermount) | uniq); do mount --bind /dev/null "$helper"; done
fails user ndfs mount src mnt
touch devices/null && mount --bind /dev/null devices/null
mount -t tmpfs tmpfs /dev && touch /dev/null && mount --bind devices/null /dev/null
fails ./ndfs mount src mnt
`)
	testkit.Contains(t, out, "mount on a directory of your own", "/dev/fuse is closed to this user", "chmod 666 /dev/fuse",
		"fusermount3 is missing", "install the fuse3 package", "/dev/fuse is missing", "modprobe fuse")
}

func TestMountTypeAndFstab(t *testing.T) {
	out := inSandbox(t, `
mount -t tmpfs tmpfs /sbin
ln -s "$PWD/ndfs" /sbin/mount.ndfs
mv src/model.params src/model.weights
env -i /bin/mount -n -v -t ndfs ./src mnt -o 'rw,noexec,containers=*.weights,uid=nobody,cache_size=1G'
grep fuse.ndfs /proc/mounts
stat -c 'owner %u' mnt/model.weights/arg:w.npy
umount mnt

echo "$PWD/src $PWD/mnt ndfs ro,noauto,_netdev,nofail,user,x-systemd.automount,x-systemd.idle-timeout=60,metadata-ttl=5 0 0" >fstab
env -i /bin/mount --fstab fstab mnt
cat mnt/notes.txt
umount mnt

mount -f -t ndfs ./src mnt
fails mountpoint mnt
fails mount -t ndfs ./src mnt -o cache-sise=1G
fails mount -t ndfs ./absent mnt
mount -s -t ndfs ./src mnt -o intr 2>&1
umount mnt
`)
	testkit.Contains(t, out, "mounted on", "ro,nosuid,nodev,noexec", "owner 65534", "plain\n", "not a mountpoint",
		`ndfs: unknown mount option "cache-sise"`, "absent: no such file", `ignoring unknown mount option "intr"`)
}
