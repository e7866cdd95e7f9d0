package catalog

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"ndfs/format"
	"ndfs/internal/cache"
	"ndfs/internal/errkind"
	"ndfs/internal/extent"
	"ndfs/internal/readahead"
	"ndfs/remote"
)

// NoteOpen notes that a program has opened all of the tensor at a position, as a
// file with the window w. That may start a fetch of other tensors.
func (ix *Index) NoteOpen(position int, w *readahead.Window) {
	if r := ix.storedRange(position); !ix.catalog.Local() && r.Length > 0 {
		ix.history().OpenTensor(r, w)
	}
}

// history is made at the first open, since most indexes are only listed.
func (ix *Index) history() *readahead.Container {
	history, _ := Memo(ix, "history", func() (*readahead.Container, error) {
		return readahead.NewContainer(storedFiles{ix}, ix.Bytes()), nil
	})
	return history
}

// storedRange returns about where a tensor lies among the container's files. For a
// compressed member of an archive, that is the whole member.
func (ix *Index) storedRange(position int) readahead.Range {
	t := &ix.Tensors[position]
	if t.Sparse != nil {
		t = &t.Sparse.Values
	}
	data := t.Data
	if len(t.Chunks) > 0 {
		// A load reads all the files side by side. Taking the chunks in turn makes it a
		// load in no order, which fetches them all.
		data = t.Chunks[position%len(t.Chunks)].Data
	}
	file, r := data.File, readahead.Range{Offset: data.Offset, Length: data.Length}
	if data.Member > 0 {
		member := &ix.Members[data.Member-1]
		file, r = member.File, readahead.Range{Offset: member.Offset, Length: member.StoredSize}
		if member.Codec == format.Stored && member.Nested == nil {
			r = readahead.Range{Offset: member.Offset + data.Offset, Length: data.Length}
		}
	}
	for _, before := range ix.Files[:file] {
		r.Offset += before.Size
	}
	return r
}

// storedFiles implements readahead.Files for a remote container.
type storedFiles struct{ *Index }

func (s storedFiles) WillNeed(r readahead.Range) { s.announce(r, (*cache.File).WillNeed) }

func (s storedFiles) MayNeed(r readahead.Range) { s.announce(r, (*cache.File).MayNeed) }

func (s storedFiles) Fit() bool { return s.catalog.cache.Holds(s.Bytes()) }

func (s storedFiles) announce(r readahead.Range, need func(f *cache.File, off, n int64)) {
	for _, file := range s.Files {
		if off, end := max(r.Offset, 0), min(r.Offset+r.Length, file.Size); off < end {
			if object, err := s.catalog.Open(file); err == nil {
				need(object.Cached(), off, end-off)
				object.Close()
			}
		}
		r.Offset -= file.Size
	}
}

// indexPause is how long after the store failed a read may start the index again.
const indexPause = 500 * time.Millisecond

// PlainWindow returns the window for a file that may be a container, and is opened
// as a plain file. If its reads call for that, the file is indexed in the background.
func (c *Catalog) PlainWindow(file remote.Info, content extent.Extent) *readahead.Window {
	if c.Local() {
		return readahead.NewWindow(content)
	}
	var (
		started atomic.Bool
		layout  atomic.Pointer[readahead.Layout]
	)
	return readahead.NewContainerWindow(content, func() *readahead.Layout {
		if !started.Swap(true) {
			go func() {
				// A file that is no container keeps the window of any other file.
				switch ix, err := c.indexOf(c.Context(), file); {
				case err == nil && len(ix.Tensors) > 0 && ix.Container.Files == nil:
					layout.Store(ix.layout())
				case err != nil && !errkind.IsFormatError(err):
					time.AfterFunc(indexPause, func() { started.Store(false) })
				}
			}()
		}
		return layout.Load()
	})
}

func (ix *Index) layout() *readahead.Layout {
	layout, _ := Memo(ix, "layout", func() (*readahead.Layout, error) {
		var tensors []readahead.Range
		for position := range ix.Tensors {
			if r := ix.storedRange(position); r.Length > 0 {
				tensors = append(tensors, r)
			}
		}
		slices.SortFunc(tensors, func(a, b readahead.Range) int { return cmp.Compare(a.Offset, b.Offset) })
		tensors = slices.CompactFunc(tensors, func(a, b readahead.Range) bool { return a.Offset == b.Offset }) // ties
		return &readahead.Layout{Container: ix.history(), Tensors: tensors}, nil
	})
	return layout
}
