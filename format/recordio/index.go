package recordio

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"sort"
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
	// byKey holds the positions in the order of compareKeys, then of position.
	byKey []int32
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
	wanted := []byte(key)
	after := sort.Search(len(x.byKey), func(n int) bool { return compareKeys(x.key(int(x.byKey[n])), wanted) > 0 })
	if after == 0 {
		return 0, false
	}
	i := int(x.byKey[after-1])
	return i, bytes.Equal(x.key(i), wanted)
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

// compareKeys puts shorter keys first, so that the usual index, of ascending
// numbers, is sorted already.
func compareKeys(a, b []byte) int {
	if len(a) != len(b) {
		return cmp.Compare(len(a), len(b))
	}
	return bytes.Compare(a, b)
}

func (x *Index) sortKeys() {
	x.byKey = make([]int32, x.Len())
	for i := range x.byKey {
		x.byKey[i] = int32(i)
	}
	slices.SortFunc(x.byKey, func(a, b int32) int {
		return cmp.Or(compareKeys(x.key(int(a)), x.key(int(b))), cmp.Compare(a, b))
	})
	x.superseded = map[int]bool{}
	for n := 1; n < len(x.byKey); n++ {
		if before := int(x.byKey[n-1]); bytes.Equal(x.key(before), x.key(int(x.byKey[n]))) {
			x.superseded[before] = true
		}
	}
}

func (x *Index) addOffset(off int64) error {
	if err := bounds.Limit(uint64(x.Len())+1, format.MaxRecords, "records"); err != nil {
		return err
	}
	x.offsets = append(x.offsets, off)
	return nil
}
