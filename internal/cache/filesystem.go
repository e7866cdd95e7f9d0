package cache

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"ndfs/mmapio"
)

const punchHole = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE

// fallocate is a variable so that tests can stand in for other file systems.
var fallocate = unix.Fallocate

// notLocal names the file systems on which a lock may cost a round trip, by their
// type in statfs(2).
var notLocal = map[uint32]string{
	unix.NFS_SUPER_MAGIC: "NFS", unix.CIFS_SUPER_MAGIC: "SMB", unix.SMB2_SUPER_MAGIC: "SMB", unix.CEPH_SUPER_MAGIC: "CephFS",
	unix.AFS_SUPER_MAGIC: "AFS", unix.AFS_FS_MAGIC: "AFS", unix.V9FS_MAGIC: "9P", unix.OCFS2_SUPER_MAGIC: "OCFS2",
	unix.FUSE_SUPER_MAGIC: "FUSE", 0x01161970: "GFS2", 0x0BD00BD0: "Lustre", 0x47504653: "GPFS", 0x19830326: "BeeGFS",
}

// makesHoles tries beyond the end of a file, which changes nothing and needs no room.
func makesHoles(file *os.File) bool {
	return !errors.Is(fallocate(int(file.Fd()), punchHole, segmentBytes, segmentBytes), unix.EOPNOTSUPP)
}

// shortcomings returns those that can be seen without writing anything.
func (s *space) shortcomings() (found []string) {
	var disk unix.Statfs_t
	if err := unix.Statfs(s.dir, &disk); err == nil && notLocal[uint32(disk.Type)] != "" {
		found = append(found, fmt.Sprintf("the cache is on %s, where the lock for each read may be slow", notLocal[uint32(disk.Type)]))
	}
	if !s.hasHoles {
		found = append(found, "the cache's file system cannot punch holes, so only whole files that are not open can be evicted")
	}
	return found
}

// Shortcomings tries what the cache needs of its file system. It describes each thing
// that the cache works without, and fails if nothing could be kept there.
func (c *Cache) Shortcomings() ([]string, error) {
	if err := c.Prepare(); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(c.space.dir, "trial*")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	found := c.space.shortcomings()
	if err := allocate(file, 0, blockBytes); errors.Is(err, unix.EOPNOTSUPP) || err == nil && allocated(file) < blockBytes {
		found = append(found, "the cache's file system cannot allocate space ahead, so --cache-size is kept only roughly")
	}
	return found, tryLocksAndMapping(file.Name())
}

func tryLocksAndMapping(path string) error {
	reader, err := openInUse(path, blockBytes)
	if err != nil {
		return fmt.Errorf("lock a range of %s: %w", path, err)
	}
	mapping, err := mmapio.Map(reader, blockBytes)
	if err != nil {
		return err
	}
	defer mapping.Release() //nolint:errcheck // nothing was written
	evictor, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer evictor.Close()
	if tryWriteLock(evictor, inUseByte, 1) || !tryWriteLock(evictor, 0, segmentBytes) {
		return fmt.Errorf("range locks on %s do not work", path)
	}
	return nil
}
