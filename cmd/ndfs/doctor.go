package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"ndfs/accel"
	"ndfs/internal/cache"
	"ndfs/internal/mount"
)

// helperPath is where mount(8) looks.
const helperPath = "/sbin/" + mountHelperName

func init() { register(newDoctorCommand) }

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [SOURCE]",
		Short: "Check this host, and say how to mend what is missing",
		Long: `Check FUSE with a trial mount, passthrough, the helper for fstab, the cache folder
and CUDA. Given a SOURCE, check the credentials and the store too, by reading
from it. Run it as the user who will mount, with the same flags.

A note is about something that ndfs works without. The exit status is 1 only if
a check says FAIL.`,
		Example: `  ndfs doctor
  ndfs doctor s3://models/vision --profile training --cache-dir /scratch/ndfs`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := addSourceFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r, err := flags.newResolver()
		if err != nil {
			return err
		}
		defer r.close()
		source := func() []finding { return []finding{{note, "store", "not checked, nor are credentials: give a SOURCE"}} }
		if len(args) > 0 {
			at, err := parseLocation(args[0])
			if err != nil {
				return err
			}
			source = func() []finding { return checkSource(cmd.Context(), r, at) }
		}
		return examine(checkFUSE, checkHelper, func() []finding { return checkCache(r.cache) }, source,
			func() []finding { return checkCUDA(flags.store.Timeout) })
	}
	return cmd
}

type verdict string

const (
	healthy verdict = "ok"
	note    verdict = "note"
	failed  verdict = "FAIL"
)

// finding is a line of the report. Unless it is healthy, it says what to do.
type finding struct {
	verdict         verdict
	subject, detail string
}

// finds returns one finding, as a check does.
func finds(v verdict, subject, format string, args ...any) []finding {
	return []finding{{v, subject, fmt.Sprintf(format, args...)}}
}

// examine prints each finding as it comes, since a check may be slow.
func examine(checks ...func() []finding) error {
	failures := 0
	for _, check := range checks {
		for _, f := range check() {
			if _, err := fmt.Printf("%-4s  %-11s  %s\n", f.verdict, f.subject, printable(strings.ReplaceAll(f.detail, "\n", "; "))); err != nil {
				return err
			}
			if f.verdict == failed {
				failures++
			}
		}
	}
	if failures > 0 {
		return fmt.Errorf("%s failed", count(failures, "check"))
	}
	return nil
}

func checkFUSE() []finding {
	offered, err := mount.Trial()
	if err != nil {
		return finds(failed, "FUSE", "%v", err)
	}
	const slower = "so ordinary files are read more slowly; tensors are not affected"
	passthrough := finds(healthy, "passthrough", "ordinary local files are read at the disk's speed")
	if !offered {
		passthrough = finds(note, "passthrough", "this kernel does not offer it, %s: use Linux 6.9 or later, with CONFIG_FUSE_PASSTHROUGH", slower)
	} else if !mount.Privileged() || inUserNamespace() {
		passthrough = finds(note, "passthrough", "it needs CAP_SYS_ADMIN on the host, %s: mount as root, with --allow-other", slower)
	}
	return append(finds(healthy, "FUSE", "this user can mount"), passthrough...)
}

// inUserNamespace is true where capabilities are not the host's.
func inUserNamespace() bool {
	users, err := os.ReadFile("/proc/self/uid_map")
	return err == nil && !strings.Contains(string(users), "4294967295")
}

func checkHelper() []finding {
	if err := unix.Access(helperPath, unix.X_OK); err != nil {
		return finds(note, "fstab", "%s: %v; for fstab and `mount -t ndfs`, install the package or run `make install` as root", helperPath, err)
	}
	return finds(healthy, "fstab", "%s is installed", helperPath)
}

func checkCache(c *cache.Cache) []finding {
	if err := c.Prepare(); err != nil {
		return finds(failed, "cache", "%v", err)
	}
	stats := c.Stats()
	var disk unix.Statfs_t
	if err := unix.Statfs(stats.Dir, &disk); err != nil {
		return finds(failed, "cache", "%s: %v: choose another with --cache-dir", stats.Dir, err)
	}
	free := int64(disk.Bavail) * disk.Bsize
	use := fmt.Sprintf("%s holds %s of at most %s, with %s free", stats.Dir, sizeString(stats.Bytes), sizeString(stats.Limit), sizeString(free))
	switch {
	case stats.Limit > stats.Bytes+free || stats.Limit == 0:
		return finds(note, "cache", "%s: the disk is too small; free some space, lower --cache-size or choose another --cache-dir", use)
	case disk.Type == unix.TMPFS_MAGIC:
		return finds(note, "cache", "%s: that is memory, which jobs then lack; set --cache-size, or a --cache-dir on a disk", use)
	}
	return finds(healthy, "cache", "%s", use)
}

// checkCUDA fails only for a driver that hangs: most hosts need no GPU.
func checkCUDA(timeout time.Duration) []finding {
	answer := make(chan []finding, 1)
	go func() { answer <- describeGPUs(accel.Probe()) }()
	select {
	case findings := <-answer:
		return findings
	case <-time.After(timeout):
		return finds(failed, "CUDA", "the driver did not answer in %s: see whether nvidia-smi does, and look in dmesg", timeout)
	}
}

func describeGPUs(version string, devices []accel.Device, err error) (findings []finding) {
	if err != nil {
		return finds(note, "CUDA", "%v; only staging and sharing on a GPU need it", err)
	}
	for i, device := range devices {
		f := finding{healthy, "CUDA", fmt.Sprintf("cuda:%d is %s with %s, on CUDA %s", i, device.Name, sizeString(device.Memory), version)}
		if device.Unusable != nil {
			f.verdict, f.detail = note, fmt.Sprintf("%s: %v", f.detail, device.Unusable)
		}
		findings = append(findings, f)
	}
	return findings
}
