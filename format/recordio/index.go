package recordio

import (
	"bytes"
	"hash/maphash"
	"io"
	"slices"
	"strconv"

	"ndfs/format"
	"ndfs/format/internal/bounds"
)

// Index lists the records of one file. It never changes once it is returned, so it
// is safe for concurrent use. It holds no reference to the file.
type Index struct {
	size    int64
	offsets []int64

	// keys holds all the keys joined, and keyEnds where each one ends. If keyEnds is
	// nil, a record's key is its position.
	keys    []byte
	keyEnds []int
	// slots is a hash table with linear probing, which takes much less memory than a
	// map. The low bits of a slot hold a position plus one, so 0 means empty. The
	// high bits hold part of the hash, which avoids most comparisons of keys.
	slots []uint32
	seed  maphash.Seed
	// superseded holds the positions whose key a later record repeats.
	superseded map[int]bool
}

// positionMask selects the low bits of a slot. It must exceed format.MaxRecords.
const positionMask = 1<<27 - 1

// Len returns the number of records.
func (x *Index) Len() int { return len(x.offsets) }

// Key returns the key of the record at position i.
func (x *Index) Key(i int) string {
	if x.keyEnds == nil {
		return strconv.Itoa(i)
	}
	return string(x.key(i))
}

// Offset returns where the record at position i starts.
func (x *Index) Offset(i int) int64 { return x.offsets[i] }

// Superseded reports whether a later record has the same key.
func (x *Index) Superseded(i int) bool { return x.superseded[i] }

// Find returns the position of the last record with the key.
func (x *Index) Find(key string) (int, bool) {
	if x.keyEnds == nil {
		i, err := strconv.Atoi(key)
		return i, err == nil && i >= 0 && i < x.Len() && x.Key(i) == key
	}
	slot, _ := x.slot([]byte(key), maphash.String(x.seed, key))
	return positionIn(*slot), *slot != 0
}

// Record locates the record at position i, with a read for each of its parts.
func (x *Index) Record(file io.ReaderAt, i int) (Record, error) {
	record, _, err := locate(nil, file, x.size, x.offsets[i])
	if err != nil {
		return nil, inRecord(x.Key(i), err)
	}
	return record, nil
}

func (x *Index) key(i int) []byte {
	if i == 0 {
		return x.keys[:x.keyEnds[0]]
	}
	return x.keys[x.keyEnds[i-1]:x.keyEnds[i]]
}

func positionIn(slot uint32) int { return int(slot&positionMask) - 1 }

// slot returns the key's slot in the table, which holds 0 if the key is absent.
func (x *Index) slot(key []byte, hash uint64) (slot *uint32, tag uint32) {
	tag = uint32(hash) &^ positionMask
	for at := hash >> 32 * uint64(len(x.slots)) >> 32; ; at++ {
		if at == uint64(len(x.slots)) {
			at = 0
		}
		if slot = &x.slots[at]; *slot == 0 || *slot&^positionMask == tag && bytes.Equal(x.key(positionIn(*slot)), key) {
			return slot, tag
		}
	}
}

// hashKeys builds the table. It hashes a batch of keys before it inserts them, so
// that the processor can wait for several cache misses at once.
func (x *Index) hashKeys() {
	x.slots, x.seed, x.superseded = make([]uint32, 2*x.Len()), maphash.MakeSeed(), map[int]bool{}
	var hashes [256]uint64
	for first := 0; first < x.Len(); first += len(hashes) {
		batch := hashes[:min(len(hashes), x.Len()-first)]
		for n := range batch {
			batch[n] = maphash.Bytes(x.seed, x.key(first+n))
		}
		for n, hash := range batch {
			slot, tag := x.slot(x.key(first+n), hash)
			if *slot != 0 {
				x.superseded[positionIn(*slot)] = true
			}
			*slot = tag | uint32(first+n+1)
		}
	}
}

func (x *Index) addOffset(off int64) error {
	if err := bounds.Limit(uint64(x.Len())+1, format.MaxRecords, "records"); err != nil {
		return err
	}
	x.offsets = appendDoubling(x.offsets, off)
	return nil
}

// appendDoubling is append, but doubles the capacity each time. append grows a
// long slice in smaller steps, and so copies it far more often.
func appendDoubling[T any](s []T, more ...T) []T {
	if len(s)+len(more) > cap(s) {
		s = slices.Grow(s, len(s))
	}
	return append(s, more...)
}
