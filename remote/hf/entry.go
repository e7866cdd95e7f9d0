package hf

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"ndfs/remote"
)

// maxPathBytes is the longest path that Linux allows.
const maxPathBytes = 4095

// entry is a file or a directory of the pinned commit. It is also part of a note.
type entry struct {
	Path    string `json:"path"`
	IsDir   bool   `json:"dir,omitempty"`
	Size    int64  `json:"size,omitempty"`
	Version string `json:"version,omitempty"`
	// InLFS is set for a file that the Hub keeps outside git.
	InLFS bool `json:"lfs,omitempty"`
}

// info gives each entry the commit's time, since the Hub's own times cost far more requests.
func (e entry) info(pinned *commit) remote.Info {
	if e.IsDir {
		return remote.Info{Path: e.Path, Kind: remote.Dir, ModTime: pinned.LastModified}
	}
	return remote.Info{Path: e.Path, Size: e.Size, Version: e.Version, ModTime: pinned.LastModified}
}

// described is what the Hub says of a name, in either of its two forms.
type described struct {
	path, gitID string
	isDir       bool
	size        *int64
	// sha256 is nil for a file in git.
	sha256 *string
}

// entry reports false for a path that is not valid, and for a file with no size.
func (d described) entry(commit string) (entry, bool) {
	e := entry{Path: "/" + d.path, IsDir: d.isDir}
	valid := fs.ValidPath(d.path) && d.path != "." && !strings.ContainsRune(d.path, 0) && len(d.path) <= maxPathBytes
	if d.isDir || d.size == nil {
		return e, valid && d.isDir
	}
	// A digest may be absent, or masked for a user without access.
	e.Size, e.Version, e.InLFS = *d.size, commit, d.sha256 != nil
	if e.InLFS && isDigest(*d.sha256) {
		e.Version = *d.sha256
	} else if isDigest(d.gitID) {
		e.Version = d.gitID
	}
	return e, valid && e.Size >= 0
}

// byDirectory sorts entries into listings, and adds the directories that their paths imply.
func byDirectory(entries []entry) map[string][]entry {
	dirs, seen := make(map[string][]entry), make(map[string]bool)
	for _, e := range entries {
		for ; e.Path != "/" && !seen[e.Path]; e = (entry{Path: path.Dir(e.Path), IsDir: true}) {
			seen[e.Path] = true
			dirs[path.Dir(e.Path)] = append(dirs[path.Dir(e.Path)], e)
		}
	}
	for _, listed := range dirs {
		slices.SortFunc(listed, func(a, b entry) int { return strings.Compare(a.Path, b.Path) })
	}
	return dirs
}

func search(entries []entry, name string) (entry, bool) {
	i, found := slices.BinarySearchFunc(entries, name, func(e entry, name string) int { return strings.Compare(e.Path, name) })
	if !found {
		return entry{}, false
	}
	return entries[i], true
}
