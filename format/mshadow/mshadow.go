// Package mshadow locates the tensor in a stream written by mshadow's SaveBinary.
//
// Such a file is sizes followed by elements. It stores neither the rank, the
// element type nor the order of the sizes, so the caller gives a Layout, and the
// file's length is the only check.
package mshadow

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"ndfs/format"
	"ndfs/format/internal/bounds"
)

// Layout is what the file does not record. The writing program fixed these choices
// when it was compiled.
type Layout struct {
	Rank  int
	DType format.DType
	// Generation selects the header. Generation 0 stores the sizes with the fastest
	// axis first, followed by a stride. Generation 1 has no stride. Generation 2
	// stores the sizes with the slowest axis first, in 4 or 8 bytes each.
	Generation int
}

// Validate returns an error if no mshadow file can have this layout.
func (l Layout) Validate() error {
	switch {
	case l.Rank < 1 || l.Rank > format.MaxRank:
		return fmt.Errorf("rank %d is not between 1 and %d", l.Rank, format.MaxRank)
	case l.Generation < 0 || l.Generation > 2:
		return fmt.Errorf("generation %d is not 0, 1 or 2", l.Generation)
	case l.DType == format.Invalid || l.DType.Kind() == format.KindPacked || l.DType.Kind() == format.KindString:
		return fmt.Errorf("mshadow has no type %s", l.DType)
	case l.Generation < 2 && l.DType != format.Float32 && l.DType != format.Float64:
		return fmt.Errorf("generation %d holds float32 or float64, not %s", l.Generation, l.DType)
	}
	return nil
}

// Parse returns a container of one tensor, named format.LoneName.
func (l Layout) Parse(file io.ReaderAt, size int64) (*format.Container, error) {
	if err := l.Validate(); err != nil {
		return nil, fmt.Errorf("%w: %w", err, format.ErrUnsupported)
	}
	head, err := readHead(file, size)
	if err != nil {
		return nil, err
	}
	tensor, err := l.tensor(head, size, 4)
	if err != nil && l.Generation == 2 {
		// Try sizes of 8 bytes. If that fails too, one error must be chosen. A zero in
		// the first shape suggests the upper half of an 8-byte size, so then the
		// second error is the more useful.
		if wide, wideErr := l.tensor(head, size, 8); wideErr == nil || slices.Contains(tensor.Shape, 0) {
			tensor, err = wide, wideErr
		}
	}
	if err != nil {
		return nil, err
	}
	return &format.Container{Format: "mshadow", Tensors: []format.Tensor{tensor}}, nil
}

// Guess is Parse for generation 1 and float32, if exactly one rank fits the length.
func Guess(file io.ReaderAt, size int64) (*format.Container, error) {
	head, err := readHead(file, size)
	if err != nil {
		return nil, err
	}
	var ranks []int
	for rank := 1; rank <= format.MaxRank; rank++ {
		// Empty tensors are excluded, because elements that are zero would look like
		// the sizes of one.
		if tensor, err := defaultLayout(rank).tensor(head, size, 4); err == nil && tensor.Data.Length > 0 {
			ranks = append(ranks, rank)
		}
	}
	switch len(ranks) {
	case 0:
		return nil, bounds.Corruptf("no rank of mshadow's generation 1 and float32 fits the file's %d bytes", size)
	case 1:
		return defaultLayout(ranks[0]).Parse(file, size)
	}
	return nil, bounds.Corruptf("ranks %v of mshadow's generation 1 and float32 all fit the file's %d bytes", ranks, size)
}

func defaultLayout(rank int) Layout { return Layout{Rank: rank, DType: format.Float32, Generation: 1} }

func readHead(file io.ReaderAt, size int64) ([]byte, error) {
	head := make([]byte, min(size, 8*format.MaxRank))
	return head, bounds.ReadAt(file, head, 0)
}

// tensor parses a header whose sizes take width bytes each. The result has its
// shape even if that shape does not fit the file's size.
func (l Layout) tensor(head []byte, size int64, width int) (format.Tensor, error) {
	tensor := format.Tensor{Name: format.LoneName, DType: l.DType}
	start := int64(l.Rank * width)
	if l.Generation == 0 {
		start += 4 // the stride in memory, which does not affect the file
	}
	if start > size {
		return tensor, bounds.CutInHeader(start - size)
	}
	for field := range slices.Chunk(head[:l.Rank*width], width) {
		var padded [8]byte
		copy(padded[:], field)
		tensor.Shape = append(tensor.Shape, int64(binary.LittleEndian.Uint64(padded[:])))
	}
	if l.Generation < 2 {
		slices.Reverse(tensor.Shape)
	}
	need, err := format.ByteSize(l.DType, tensor.Shape)
	tensor.Data = format.Span{Offset: start, Length: need}
	switch actual := size - start; {
	case err != nil:
		return tensor, err
	case actual < need:
		return tensor, fmt.Errorf("as shape %v of %s, %w", tensor.Shape, l.DType, bounds.CutInTensor(tensor.Name, need-actual))
	case actual > need:
		return tensor, bounds.Corruptf("shape %v of %s needs %d bytes, the file holds %d", tensor.Shape, l.DType, need, actual)
	}
	return tensor, nil
}
