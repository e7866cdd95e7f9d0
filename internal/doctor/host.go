package doctor

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/accel"
	"ndfs/internal/cache"
	"ndfs/internal/mount"
	"ndfs/internal/text"
)

// helperPath is where mount(8) looks for the helper of the type ndfs.
const helperPath = "/sbin/mount.ndfs"

func checkFUSE() []Finding {
	offered, err := trialMount()
	if err != nil {
		return found(Failed, "FUSE", "%v", err)
	}
	const slower = "so ordinary files are read more slowly; tensors are not affected"
	passthrough := found(OK, "passthrough", "ordinary local files are read at the disk's speed")
	if !offered {
		passthrough = found(Note, "passthrough", "this kernel does not offer it, %s: use Linux 6.9 or later, with CONFIG_FUSE_PASSTHROUGH", slower)
	} else if !mount.Privileged() || inUserNamespace() {
		passthrough = found(Note, "passthrough", "it needs CAP_SYS_ADMIN on the host, %s: mount as root, with --allow-other", slower)
	}
	return append(found(OK, "FUSE", "this user can mount"), passthrough...)
}

// inUserNamespace reports whether this process's capabilities count only in a container.
func inUserNamespace() bool {
	users, err := os.ReadFile("/proc/self/uid_map")
	return err == nil && !strings.Contains(string(users), "4294967295")
}

func checkHelper() []Finding {
	if err := unix.Access(helperPath, unix.X_OK); err != nil {
		return found(Note, "fstab", "%s: %v; for fstab and `mount -t ndfs`, install the package or run `make install` as root", helperPath, err)
	}
	return found(OK, "fstab", "%s is installed", helperPath)
}

func checkCache(c *cache.Cache) []Finding {
	if err := c.Prepare(); err != nil {
		return found(Failed, "cache", "%v", err)
	}
	findings := checkCacheRoom(c)
	const subject, advice = "cache disk", "choose a --cache-dir on a local disk with ext4, XFS or Btrfs"
	shortcomings, err := c.Shortcomings()
	for _, shortcoming := range shortcomings {
		findings = append(findings, found(Note, subject, "%s: %s", shortcoming, advice)...)
	}
	if err != nil {
		return append(findings, found(Failed, subject, "nothing can be cached: %v; %s", err, advice)...)
	} else if len(shortcomings) > 0 {
		return findings
	}
	return append(findings, found(OK, subject, "it is local, and has allocation, holes, range locks and mappings")...)
}

func checkCacheRoom(c *cache.Cache) []Finding {
	stats := c.Stats()
	var disk unix.Statfs_t
	if err := unix.Statfs(stats.Dir, &disk); err != nil {
		return found(Failed, "cache", "%s: %v: choose another with --cache-dir", stats.Dir, err)
	}
	free := int64(disk.Bavail) * disk.Bsize
	use := fmt.Sprintf("%s holds %s of at most %s, with %s free", stats.Dir, text.Size(stats.Bytes), text.Size(stats.Limit), text.Size(free))
	switch {
	case stats.Limit > stats.Bytes+free || stats.Limit == 0:
		return found(Note, "cache", "%s: the disk is too small; free some space, lower --cache-size or choose another --cache-dir", use)
	case disk.Type == unix.TMPFS_MAGIC:
		return found(Note, "cache", "%s: that is memory, which jobs then lack; set --cache-size, or a --cache-dir on a disk", use)
	}
	return found(OK, "cache", "%s", use)
}

// checkCUDA fails only for a driver that hangs, since most hosts need no GPU.
func checkCUDA(timeout time.Duration) []Finding {
	answer := make(chan []Finding, 1)
	go func() { answer <- describeGPUs(accel.Probe()) }()
	select {
	case findings := <-answer:
		return findings
	case <-time.After(timeout):
		return found(Failed, "CUDA", "the driver did not answer in %s: see whether nvidia-smi does, and look in dmesg", timeout)
	}
}

func describeGPUs(version string, devices []accel.Device, err error) (findings []Finding) {
	if err != nil {
		return found(Note, "CUDA", "%v; only staging and sharing on a GPU need it", err)
	}
	for i, device := range devices {
		f := Finding{OK, "CUDA", fmt.Sprintf("cuda:%d is %s with %s, on CUDA %s", i, device.Name, text.Size(device.Memory), version)}
		if device.Unusable != nil {
			f.Verdict, f.Detail = Note, fmt.Sprintf("%s: %v", f.Detail, device.Unusable)
		}
		findings = append(findings, f)
	}
	return findings
}
