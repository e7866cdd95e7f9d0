package dcp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/cursor"
	"ndfs/format/internal/pickle"
	"ndfs/format/internal/ziparchive"
)

// Anything but a tensor is saved whole, by torch.save, and the metadata does not say what
// it is. Most such values are an optimizer's settings, but a tuple may hold tensors. A
// writer puts them side by side, so it takes one read of each file to tell.
const (
	maxValueBytes = 4 << 20
	// maxRunGap is the most that is read between two values.
	maxRunGap = 16 << 10
	// maxRuns and maxRunBytes bound what one listing reads, and what it decompresses.
	maxRuns     = 256
	maxRunBytes = 32 << 20

	suspectReason = "a pickled value, which may hold tensors"
	plainReason   = "a pickled value, not a tensor"
)

// value is one rank's copy of an entry that is not a tensor.
type value struct {
	// skipped is a position in Container.Skipped.
	skipped int
	// first is set for the copy of the first rank that has one.
	first          bool
	file           int32
	offset, length int64
	codec          format.Codec
}

// run is a range of a file, and the values within it.
type run struct {
	file        int32
	offset, end int64
	values      []value
	data        []byte
}

// ReadValues returns the container, in which each value that proves to hold no tensor
// has NoTensor, and whose Structure holds the values. files are those that Files names.
func (c *Checkpoint) ReadValues(files []format.File) (*format.Container, error) {
	unproven := make(map[int]int)
	for _, v := range c.values {
		if file := files[v.file]; v.offset+v.length > file.Size {
			return nil, bounds.Corruptf("data file %s is cut short in the value %q: it has %d bytes, and at least %d are missing",
				c.Files[v.file], c.Skipped[v.skipped].Name, file.Size, v.offset+v.length-file.Size)
		}
		unproven[v.skipped]++
	}
	runs := runsOf(c.values)
	var reads errgroup.Group
	for _, r := range runs {
		r.data = make([]byte, r.end-r.offset)
		reads.Go(func() error { return bounds.ReadAt(files[r.file].ReaderAt, r.data, r.offset) })
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	container, room := *c.Container, int64(maxRunBytes)
	container.Skipped = slices.Clone(c.Skipped)
	values, valueRoom := make(map[string]json.RawMessage), maxRunBytes
	for _, r := range runs {
		for _, v := range r.values {
			saved := r.data[v.offset-r.offset:][:v.length]
			if v.codec == format.Zstd && room > 0 {
				saved = decompress(saved)
			}
			if room -= int64(len(saved)); room < 0 {
				continue
			}
			pickled, ok := pickleOf(saved)
			if ok && isPlain(pickled) {
				unproven[v.skipped]--
			}
			if !ok || !v.first || valueRoom <= 0 {
				continue
			}
			if value := valueOf(saved); value != nil {
				values[c.Skipped[v.skipped].Name], valueRoom = value, valueRoom-len(value)
			} else {
				valueRoom -= failureCost
			}
		}
	}
	for i, copies := range unproven {
		if copies == 0 {
			container.Skipped[i].Reason, container.Skipped[i].NoTensor = plainReason, true
		}
	}
	container.Structure = c.structure(container.Skipped, values)
	return &container, nil
}

// runsOf returns the ranges to read, without the values that are over a limit.
func runsOf(values []value) (runs []*run) {
	room := int64(maxRunBytes)
	for _, v := range slices.SortedFunc(slices.Values(values), func(a, b value) int {
		return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.offset, b.offset))
	}) {
		if v.length > maxValueBytes || v.length+maxRunGap > room {
			continue
		}
		if n := len(runs); n == 0 || runs[n-1].file != v.file || v.offset > runs[n-1].end+maxRunGap {
			if n == maxRuns {
				break
			}
			runs = append(runs, &run{file: v.file, offset: v.offset, end: v.offset})
		}
		last := runs[len(runs)-1]
		end := max(last.end, v.offset+v.length)
		room, last.end, last.values = room-(end-last.end), end, append(last.values, v)
	}
	return runs
}

// decompress returns as much as is sound, up to maxValueBytes.
func decompress(stored []byte) []byte {
	// With these options it cannot fail, and starts no goroutine.
	decoder, _ := zstd.NewReader(bytes.NewReader(stored), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxRunBytes))
	defer decoder.Close()
	saved, _ := io.ReadAll(io.LimitReader(decoder, maxValueBytes))
	return saved
}

// pickleOf returns the pickle of a sound torch.save, which compresses none of its members.
func pickleOf(saved []byte) ([]byte, bool) {
	archive, err := ziparchive.Read(bytes.NewReader(saved), int64(len(saved)))
	if err != nil || slices.ContainsFunc(archive.Members, func(m format.Member) bool { return m.Codec != format.Stored }) {
		return nil, false
	}
	i := slices.IndexFunc(archive.Members, func(m format.Member) bool { return strings.HasSuffix(m.Name, "/data.pkl") })
	if i < 0 {
		return nil, false
	}
	member, err := archive.Open(i)
	if err != nil {
		return nil, false
	}
	defer member.Close()
	data, err := io.ReadAll(member)
	return data, err == nil
}

// isPlain reports whether a pickle is sound, and holds no tensor or array.
func isPlain(pickled []byte) bool {
	// Without a resolver, any reference to a storage is an error.
	_, err := pickle.Loader{Check: refuseArrays}.Load(cursor.New(bytes.NewReader(pickled), int64(len(pickled))))
	return err == nil
}

var errArray = errors.New("a NumPy array")

func refuseArrays(class pickle.Global) error {
	if strings.HasPrefix(class.Module, "numpy") && (strings.HasSuffix(class.Name, "reconstruct") || class.Name == "_frombuffer") {
		return errArray
	}
	return nil
}
