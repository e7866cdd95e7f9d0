package cache

import "encoding/binary"

// A note is its length, its checksum, and its bytes.
const noteHeaderBytes = 8 + sumBytes

// Note returns what SetNote stored with this object, in any process, or nil.
func (f *File) Note() []byte {
	e := f.entry()
	if e == nil {
		return nil
	}
	var header [noteHeaderBytes]byte
	info, err := e.file.Stat()
	if err != nil {
		return nil
	}
	if _, err := e.file.ReadAt(header[:], e.noteAt()); err != nil {
		return nil
	}
	length := binary.LittleEndian.Uint64(header[:])
	if length > uint64(info.Size()-e.noteAt()) {
		return nil
	}
	note := make([]byte, length)
	if _, err := e.file.ReadAt(note, e.noteAt()+noteHeaderBytes); err != nil || checksum(note) != sums(header[8:]).at(0) {
		return nil
	}
	return note
}

// NoteBytes returns at least the size of the Note, without reading it.
func (f *File) NoteBytes() int64 {
	if e := f.entry(); e != nil {
		if info, err := e.file.Stat(); err == nil {
			return max(info.Size()-e.noteAt(), 0)
		}
	}
	return 0
}

// SetNote keeps something derived from the object for as long as any of the
// object is kept, if there is room.
func (f *File) SetNote(note []byte) {
	e := f.entry()
	if e == nil {
		return
	}
	record := binary.LittleEndian.AppendUint64(nil, uint64(len(note)))
	record = append(binary.LittleEndian.AppendUint32(record, checksum(note)), note...)
	n := int64(len(record))
	if e.space.reserve(e.file, n, func() error { return allocate(e.file, e.noteAt(), n) }) == nil {
		_ = e.write(record, e.noteAt()) // a torn note fails its checksum
	}
}
