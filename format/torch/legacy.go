package torch

import (
	"bytes"
	"fmt"
	"io"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/cursor"
	"ndfs/format/internal/pickle"
	"ndfs/format/internal/ziparchive"
)

// A legacy file is five pickles (a magic number, a version, facts about the
// writer, the checkpoint and the keys of its storages) and then the storages,
// each a count and that many elements, little-endian whatever the writer was.
const (
	legacyMagic     = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19."
	legacyHeadBytes = 24 // the protocol, the start of a frame, and the magic
	legacyVersion   = int64(1001)
	countBytes      = 8

	// embeddedHeadBytes covers the pickles of a file of one storage, which take 260.
	embeddedHeadBytes = 1024
)

func matchLegacy(head []byte) bool {
	return bytes.HasPrefix(head, []byte{0x80}) && bytes.Contains(head[:min(len(head), legacyHeadBytes)], []byte(legacyMagic))
}

func parseLegacy(file io.ReaderAt, size int64) (*format.Container, error) {
	in := cursor.New(file, size)
	if err := skipPreamble(in); err != nil {
		return nil, err
	}
	c, err := readCheckpoint(in, &source{ReaderAt: file}, nil)
	if err != nil {
		return nil, err
	}
	stored, err := readKeys(in, c.byKey)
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
	if err := c.noteRest(file, end, size); err != nil {
		return nil, err
	}
	return c.container(), nil
}

// noteRest tells of any bytes after the checkpoint, which torch.load ignores. They
// are another save if several went into one open file.
func (c *contents) noteRest(file io.ReaderAt, end, size int64) error {
	if end == size {
		return nil
	}
	head := make([]byte, min(size-end, legacyHeadBytes))
	if err := bounds.ReadAt(file, head, end); err != nil {
		return err
	}
	name, reason := fmt.Sprint("offset ", end), fmt.Sprintf("%d bytes after the checkpoint", size-end)
	if matchPickle(head) || ziparchive.Match(head) {
		reason += ", from several saves into one open file; save each to a file of its own"
		c.skipped = append(c.skipped, format.Skipped{Name: name, Reason: reason})
	} else {
		c.warnings = append(c.warnings, format.Warning{Name: name, Reason: reason})
	}
	return nil
}

// embeddedStorage reads a storage of a plain pickle, which is a legacy file of that
// storage alone, as bytes.
func (r *interpreter) embeddedStorage(call *pickle.Object) (pickle.Value, error) {
	data, ok := payloadOf(at(call.Args, 0))
	if !ok {
		return nil, bounds.Corruptf("expected the bytes of a storage")
	}
	head, err := r.source.head(data, embeddedHeadBytes)
	if err != nil {
		return nil, err
	}
	in := cursor.New(bytes.NewReader(head), int64(len(head)))
	if err := skipPreamble(in); err != nil {
		return nil, err
	}
	var table storageTable
	value, err := pickle.Load(in, table.resolve)
	if err != nil {
		return nil, err
	}
	ref, ok := value.(*storageRef)
	if !ok || len(table.inOrder) != 1 {
		return nil, bounds.Corruptf("expected one storage within the bytes of a storage")
	}
	if _, err := readKeys(in, table.byKey); err != nil {
		return nil, err
	}
	if err := checkCount(in, ref.storage); err != nil {
		return nil, err
	}
	whole, err := r.storageOf(data, in.Pos()+ref.at.Length)
	if err != nil {
		return nil, err
	}
	ref.at.Member, ref.at.Offset = whole.at.Member, whole.at.Offset+in.Pos()
	return ref, r.charge(len(head))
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
func readKeys(in *cursor.Cursor, storages map[string]*storage) ([]*storage, error) {
	list, err := pickle.Load(in, nil)
	if err != nil {
		return nil, err
	}
	keys := itemsOf(list)
	if len(keys) != len(storages) {
		return nil, bounds.Corruptf("the pickle uses %d storages, the file lists %d", len(storages), len(keys))
	}
	stored := make([]*storage, len(keys))
	listed := make(map[string]bool, len(keys))
	for i, value := range keys {
		key, ok := value.(string)
		if stored[i] = storages[key]; !ok || stored[i] == nil || listed[key] {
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
		if err := checkCount(in, s); err != nil {
			return err
		}
		in.Skip(s.at.Length, "a storage")
	}
	return in.Err()
}

func checkCount(in *cursor.Cursor, s *storage) error {
	at, want := in.Pos(), s.at.Length/s.dtype.Size()
	if count := in.Uint64("a storage's size"); count != uint64(want) {
		in.Failf(format.ErrCorrupt, at, "%v: the pickle gives %d elements, the storage %d", s, want, count)
	}
	return in.Err()
}
