package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"ndfs/internal/location"
	"ndfs/internal/mount"
)

const (
	filesPath  = ".ndfs/files"
	statusPath = ".ndfs/status.json"
	indexPath  = ".ndfs/index.json"
	errorPath  = ".ndfs/error"
)

// inMount is a path that lies in a mount of ndfs.
type inMount struct {
	// dir is the mount point, and path what follows it.
	dir, path string
	status    status
	// dead is set if the daemon is.
	dead error
}

func findInMount(at location.Location) (inMount, bool) {
	if !at.Local() {
		return inMount{}, false
	}
	resolved, err := mount.Resolve(at.Path)
	if err != nil {
		return inMount{}, false
	}
	entry, err := mount.Holding(resolved)
	if err != nil || !entry.IsOurs() {
		return inMount{}, false
	}
	inside := inMount{dir: entry.Dir, path: strings.TrimPrefix(resolved, entry.Dir)}
	// A bind mount of a subdirectory has no status, and needs none.
	if text, err := os.ReadFile(filepath.Join(entry.Dir, statusPath)); err == nil {
		_ = json.Unmarshal(text, &inside.status)
	} else {
		inside.dead = entry.Ping(statusPatience)
	}
	return inside, true
}

// direct returns the path as the mount serves it.
func (m inMount) direct() string { return filepath.Join(m.dir, m.path) }

// uninterpreted returns the same place among the mount's plain files. A command
// that interprets those for itself knows all that it would without the mount,
// and needs none of the daemon's credentials.
func (m inMount) uninterpreted() string {
	files := filepath.Join(m.dir, filesPath)
	if _, err := os.Stat(files); err != nil || strings.Contains(m.path+"/", "/"+filesPath+"/") {
		return m.direct()
	}
	return filepath.Join(files, m.status.File, m.path)
}

// mountedPath returns a PATH as the mount that it lies in serves it.
func mountedPath(name string) (string, bool) {
	at, err := location.Parse(name)
	if err != nil {
		return "", false
	}
	inside, ok := findInMount(at)
	return inside.direct(), ok
}
