package cache

import (
	"bytes"
	"os"
	"time"
)

// Notes keeps small values that belong to no object, such as a store's listing. Each is the
// note of an entry that has no blocks, so it counts towards the limit and can be evicted.
type Notes struct{ cache *Cache }

// Notes is valid until Close.
func (c *Cache) Notes() Notes { return Notes{c} }

func (n Notes) open(key string) *File { return n.cache.Open(Object{Key: "note\x00" + key, Size: 1}) }

// Note returns what SetNote stored under key, in any process, or nil.
func (n Notes) Note(key string) []byte {
	f := n.open(key)
	defer f.Close()
	note := f.Note()
	if note != nil {
		_ = os.Chtimes(f.entry().file.Name(), time.Time{}, time.Now()) // eviction goes by this time
	}
	return note
}

// SetNote stores a value, if there is room.
func (n Notes) SetNote(key string, note []byte) {
	if !bytes.Equal(n.Note(key), note) {
		f := n.open(key)
		defer f.Close()
		f.SetNote(note)
	}
}
