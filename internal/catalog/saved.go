package catalog

import (
	"bytes"
	"crypto/rand"
	"debug/elf"
	"encoding/gob"
	"sync"

	"ndfs/format"
	"ndfs/internal/objects"
)

// buildID identifies this build of the program. A saved index is used only by the
// build that wrote it, so no format version has to be raised when a parser or its
// types change. If the program has no build ID, a random one limits reuse to this
// process.
var buildID = sync.OnceValue(func() string {
	if program, err := elf.Open("/proc/self/exe"); err == nil {
		defer program.Close()
		if note := program.Section(".note.go.buildid"); note != nil {
			if id, err := note.Data(); err == nil {
				return string(id)
			}
		}
	}
	return rand.Text()
})

func (c *Catalog) savedIndexPrefix() []byte {
	return []byte(buildID() + "\x00" + c.opts.Detect.Format + "\x00")
}

// savedIndex returns the index that saveIndex stored in a remote object's cache entry.
// It reports false if there is none for this build and these options.
func (c *Catalog) savedIndex(object *objects.Object, m *meter) (*format.Container, bool) {
	cached := object.Cached()
	if cached == nil || m.WillHold(cached.NoteBytes()) != nil {
		return nil, false
	}
	encoded, ok := bytes.CutPrefix(cached.Note(), c.savedIndexPrefix())
	container := new(format.Container)
	return container, ok && gob.NewDecoder(bytes.NewReader(encoded)).Decode(container) == nil
}

// saveIndex stores an index in a remote object's cache entry, so that another process
// need not parse the file. A failure costs only another parse.
func (c *Catalog) saveIndex(object *objects.Object, container *format.Container) {
	if cached := object.Cached(); cached != nil {
		if note := bytes.NewBuffer(c.savedIndexPrefix()); gob.NewEncoder(note).Encode(container) == nil {
			cached.SetNote(note.Bytes())
		}
	}
}
