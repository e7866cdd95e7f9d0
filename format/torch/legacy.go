package torch

import (
	"bytes"
	"fmt"
	"io"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/cursor"
	"ndfs/format/internal/pickle"
)

// A legacy file is five pickles (a magic number, a version, facts about the
// writer, the checkpoint and the keys of its storages) and then the storages,
// each a count and that many elements, little-endian whatever the writer was.
const (
	legacyMagic     = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19."
	legacyHeadBytes = 24 // the protocol, the start of a frame, and the magic
	legacyVersion   = int64(1001)
	countBytes      = 8
)

func matchLegacy(head []byte) bool {
	return bytes.HasPrefix(head, []byte{0x80}) && bytes.Contains(head[:min(len(head), legacyHeadBytes)], []byte(legacyMagic))
}

func parseLegacy(file io.ReaderAt, size int64) (*format.Container, error) {
	in := cursor.New(file, size)
	if err := skipPreamble(in); err != nil {
		return nil, err
	}
	c, err := readCheckpoint(in)
	if err != nil {
		return nil, err
	}
	stored, err := readKeys(in, c)
	if err != nil {
		return nil, err
	}
	end, err := assignOffsets(stored, in.Pos(), size)
	if err != nil {
		return nil, err
	}
	// Each count costs a round trip. If the sizes in the pickle add up to the file's
	// size, it is enough to check the first.
	if end == size {
		stored = stored[:min(len(stored), 1)]
	}
	if err := checkCounts(in, stored); err != nil {
		return nil, err
	}
	return c.container(false), nil
}

func skipPreamble(in *cursor.Cursor) error {
	var preamble [3]pickle.Value
	for i := range preamble {
		var err error
		if preamble[i], err = pickle.Load(in, nil); err != nil {
			return err
		}
	}
	if preamble[1] != legacyVersion {
		return fmt.Errorf("a legacy checkpoint of a version other than %d: %w", legacyVersion, format.ErrUnsupported)
	}
	return nil
}

// readKeys returns the storages in the order in which the file stores them.
func readKeys(in *cursor.Cursor, c *checkpoint) ([]*storage, error) {
	list, err := pickle.Load(in, nil)
	if err != nil {
		return nil, err
	}
	keys := itemsOf(list)
	if len(keys) != len(c.storages) {
		return nil, bounds.Corruptf("the pickle uses %d storages, the file lists %d", len(c.storages), len(keys))
	}
	stored := make([]*storage, len(keys))
	listed := make(map[string]bool, len(keys))
	for i, value := range keys {
		key, ok := value.(string)
		if stored[i] = c.storages[key]; !ok || stored[i] == nil || listed[key] {
			return nil, bounds.Corruptf("storage %.40q is listed twice, or is not the pickle's", key)
		}
		listed[key] = true
	}
	return stored, nil
}

// assignOffsets places the storages one after another from start, and returns
// where the last one ends.
func assignOffsets(stored []*storage, start, size int64) (end int64, err error) {
	var cut *storage
	end = start
	for _, s := range stored {
		s.at.Offset = end + countBytes
		if end = cappedSum(s.at.Offset, s.at.Length); end > size && cut == nil {
			cut = s
		}
	}
	if cut != nil {
		return 0, cutShort(cut, end-size)
	}
	return end, nil
}

func checkCounts(in *cursor.Cursor, stored []*storage) error {
	for _, s := range stored {
		at, want := in.Pos(), s.at.Length/s.dtype.Size()
		if count := in.Uint64("a storage's size"); count != uint64(want) {
			in.Failf(format.ErrCorrupt, at, "%v: the pickle gives %d elements, the storage %d", s, want, count)
		}
		in.Skip(s.at.Length, "a storage")
	}
	return in.Err()
}
