package recordio

import (
	"bytes"
	"hash/maphash"
	"io"
	"strconv"

	"ndfs/format"
	"ndfs/format/internal/bounds"
)

// Index lists the records of one file. It never changes once returned.
type Index struct {
	size    int64
	offsets []int64

	// The keys lie end to end. Without any, a record's key is its position.
	keys    []byte
	keyEnds []int
	// slots is a hash table of positions plus one. A map would take several times the memory.
	slots []int32
	seed  maphash.Seed
	// superseded holds the positions whose key a later record repeats.
	superseded map[int]bool
}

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
	i := int(*x.slot([]byte(key))) - 1
	return i, i >= 0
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

// slot returns the key's place in the table, which holds 0 if it is absent.
func (x *Index) slot(key []byte) *int32 {
	for at := maphash.Bytes(x.seed, key); ; at++ {
		slot := &x.slots[at%uint64(len(x.slots))]
		if *slot == 0 || bytes.Equal(x.key(int(*slot)-1), key) {
			return slot
		}
	}
}

func (x *Index) hashKeys() {
	x.slots, x.seed, x.superseded = make([]int32, 2*x.Len()), maphash.MakeSeed(), map[int]bool{}
	for i := range x.Len() {
		slot := x.slot(x.key(i))
		if *slot != 0 {
			x.superseded[int(*slot)-1] = true
		}
		*slot = int32(i + 1)
	}
}

func (x *Index) addOffset(off int64) error {
	if err := bounds.Limit(uint64(x.Len())+1, format.MaxRecords, "records"); err != nil {
		return err
	}
	x.offsets = append(x.offsets, off)
	return nil
}
