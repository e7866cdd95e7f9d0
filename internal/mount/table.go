package mount

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"ndfs/internal/linkpath"
)

// Entry is a line of the mount table.
type Entry struct {
	Dir, Source, Type string
	id, major, minor  int
	// owner is the number of the user who made a FUSE mount.
	owner string
}

// IsOurs reports whether the mount is one of ndfs.
func (e Entry) IsOurs() bool { return e.Type == fsType }

// At returns the topmost mount on a directory that is named without links.
func At(dir string) (entry Entry, found bool, err error) {
	entry, err = holding(dir)
	if entry.Dir != dir {
		return Entry{}, false, err
	}
	return entry, true, nil
}

// Holding returns the mount in which a path lies. It touches no FUSE mount.
func Holding(path string) (Entry, error) {
	resolved, err := Resolve(path)
	if err != nil {
		return Entry{}, err
	}
	return holding(resolved)
}

func holding(path string) (Entry, error) {
	mounts, err := readTable()
	for _, m := range slices.Backward(mounts) {
		if linkpath.Within(path, m.Mountpoint) {
			_, owner, _ := strings.Cut(m.VFSOptions, "user_id=")
			owner, _, _ = strings.Cut(owner, ",")
			return Entry{m.Mountpoint, m.Source, m.FSType, m.ID, m.Major, m.Minor, owner}, nil
		}
	}
	return Entry{}, err
}

// readTable puts inner mounts, and those on top, last.
func readTable() ([]*mountinfo.Info, error) {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, fmt.Errorf("read the mount table: %w", err)
	}
	slices.SortStableFunc(mounts, func(a, b *mountinfo.Info) int { return len(a.Mountpoint) - len(b.Mountpoint) })
	return mounts, nil
}

// watchTable calls found now and after each change of the mount table, until it returns
// true. The result is false if stop is closed first, or the table cannot be watched.
func watchTable(stop <-chan struct{}, found func() bool) bool {
	table, err := os.Open("/proc/self/mountinfo")
	if err != nil {
		return false
	}
	go func() {
		<-stop
		_ = table.Close()
	}()
	// The kernel wakes those who poll this file at each change.
	raw, err := table.SyscallConn()
	return err == nil && raw.Read(func(uintptr) bool { return found() }) == nil
}

// Resolve makes a path absolute and follows its links, as far as it exists and
// until it reaches a mount of ndfs, whose daemon may be dead or stuck.
func Resolve(path string) (string, error) {
	mounts, err := readTable()
	if err != nil {
		return "", err
	}
	if path, err = linkpath.Absolute(path); err != nil {
		return "", err
	}
	return linkpath.Follow(path, func(next string) bool {
		return slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool { return m.FSType == fsType && linkpath.Within(next, m.Mountpoint) })
	}), nil
}
