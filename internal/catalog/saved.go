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

// buildID names this very program. An index is trusted only by the build that
// made it, so a change to a parser or to its types needs no version raised.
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

// savedIndex returns the index that is kept with a cached object.
func (c *Catalog) savedIndex(object *objects.Object) (*format.Container, bool) {
	cached := object.Cached()
	if cached == nil {
		return nil, false
	}
	encoded, ok := bytes.CutPrefix(cached.Note(), c.savedIndexPrefix())
	container := new(format.Container)
	return container, ok && gob.NewDecoder(bytes.NewReader(encoded)).Decode(container) == nil
}

func (c *Catalog) saveIndex(object *objects.Object, container *format.Container) {
	if cached := object.Cached(); cached != nil {
		if note := bytes.NewBuffer(c.savedIndexPrefix()); gob.NewEncoder(note).Encode(container) == nil {
			cached.SetNote(note.Bytes())
		}
	}
}
