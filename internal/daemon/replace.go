package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"ndfs/internal/mount"
	"ndfs/internal/resolve"
	"ndfs/internal/spool"
)

// statusWait is how long a daemon that is to be replaced may take to give its status.
const statusWait = 5 * time.Second

// predecessor is a live mount that is to be replaced, and what its daemon holds. The
// zero value means that there is none.
//
// The new daemon asks nothing of it but its status, so it may be of any release. It sees
// for itself that it has been replaced.
type predecessor struct {
	entry mount.Entry
	holdings
}

// holdings are part of a Status.
type holdings struct {
	PID         int    `json:"pid"`
	MountPoint  string `json:"mount_point"`
	Socket      string `json:"socket"`
	MetricsAddr string `json:"metrics_addr"`
	Source      string `json:"source"`
	// Spool is nil unless the mount is writable.
	Spool *spool.Status `json:"spool"`
}

// savePoll is how often a predecessor is asked whether its saves have ended.
const savePoll = 100 * time.Millisecond

// awaitSaves returns the predecessor at a moment when no temporary file is being written, or
// after patience. Its writer would soon rename it, by a path that only the old daemon knows.
// Another save may begin at any time, so all that is slow must come before this.
func (p predecessor) awaitSaves(ctx context.Context, patience time.Duration) (predecessor, error) {
	if p.Spool == nil {
		return p, nil
	}
	isSaving := func(file spool.OpenFile) bool {
		return file.Exclusive && !file.Published && time.Since(file.ModTime) < patience
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(savePoll) {
		now, err := askPredecessor(ctx, p.entry)
		if now.Spool == nil || !slices.ContainsFunc(now.Spool.Open, isSaving) || time.Now().After(deadline) {
			return now, err
		}
	}
}

// askPredecessor leaves the holdings empty for a daemon that is stuck, which can still
// be replaced. So it does for a bind mount, whose daemon goes on serving another directory.
func askPredecessor(ctx context.Context, entry mount.Entry) (predecessor, error) {
	answer := make(chan holdings, 1)
	go func() {
		var h holdings
		text, err := os.ReadFile(filepath.Join(entry.Dir, resolve.StatusPath))
		if err != nil || json.Unmarshal(text, &h) != nil || h.MountPoint != entry.Dir {
			h = holdings{}
		}
		answer <- h
	}()
	select {
	case h := <-answer:
		return predecessor{entry, h}, nil
	case <-time.After(statusWait):
		return predecessor{entry: entry}, nil
	case <-ctx.Done():
		return predecessor{}, context.Cause(ctx)
	}
}

// replace takes the predecessor's mount point. The old daemon may end as soon as it has
// lost that, so the socket and systemd's attention move first, and move back on a failure.
func (d *daemon) replace(ctx context.Context, opts mount.Options, serve func(device int) error) (m *mount.Mount, err error) {
	replacement, err := mount.NewReplacement(d.old.entry, opts)
	if err != nil {
		return nil, err
	}
	defer replacement.Close()
	old, err := d.old.awaitSaves(ctx, d.opts.Timeout)
	if err != nil {
		return nil, err
	}
	if d.spool != nil && old.Spool != nil && old.Source == d.fixed.Source {
		d.spool.Adopt(old.Spool.Folders)
	}
	if err := replacement.Lock(); err != nil {
		return nil, err
	}
	swap := func() error {
		giveBack := becomeMainProcess(d.old.PID)
		if m, err = replacement.Swap(serve); err != nil {
			giveBack()
		}
		return err
	}
	if d.socket == nil {
		err = swap()
	} else {
		err = d.socket.TakeOver(swap)
	}
	return m, err
}

// errNothingToReload keeps a unit from having two mounts, of which it would stop only one.
var errNothingToReload = errors.New("the unit's mount is not on this directory: restart the unit to move it")
