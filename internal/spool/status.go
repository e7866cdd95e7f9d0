package spool

import (
	"slices"
	"strings"
	"time"

	"ndfs/internal/linkpath"
)

// Status is a spool's part of a daemon's status.
type Status struct {
	Dir string `json:"dir"`
	// Root is the URL of the folder that is written.
	Root string `json:"root"`
	// Open has the files that are open for writing.
	Open []OpenFile `json:"open"`
	// Folders has those that the store may lack.
	Folders []string `json:"folders"`
	// Kept has the files of any daemon that are meant for this one's root.
	Kept []Summary `json:"kept"`
}

// OpenFile describes a file that is open for writing.
type OpenFile struct {
	URL     string    `json:"url"`
	Size    int64     `json:"size"`
	ModTime time.Time `json:"mod_time"`
	// Published is true if the store has all of it.
	Published bool `json:"published"`
	// Exclusive is true if it was created with O_EXCL, as temporary files are.
	Exclusive bool `json:"exclusive"`
}

// Status returns the present state, with no nil list.
func (s *Spool) Status() Status {
	status := Status{Dir: s.opts.Dir, Root: s.store.URL(s.opts.Root), Open: []OpenFile{}, Folders: []string{}, Kept: []Summary{}}
	entries := s.entries(func(string) bool { return true })
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	for _, entry := range entries {
		if entry.File == nil {
			status.Folders = append(status.Folders, entry.Path)
		} else {
			status.Open = append(status.Open, OpenFile{s.store.URL(entry.Path), entry.Size, entry.ModTime, !entry.Dirty, entry.File.exclusive})
		}
	}
	all, _ := ListKept(s.opts.Dir) // `ndfs push` reports those that cannot be read
	for _, kept := range all {
		if kept.Store == s.store.URL("/") && kept.S3.Endpoint == s.opts.S3.Endpoint && linkpath.Within(string(kept.Path), s.opts.Root) {
			status.Kept = append(status.Kept, kept.Summary)
		}
	}
	return status
}
