package npz

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/bounds"
)

const (
	csr       = "csr"
	rowSparse = "row_sparse"

	arrayMarker    = "_is_array.npy"
	maxLayoutBytes = 64
)

// layoutParts lists the arrays that a sparse folder holds besides format.npy. SciPy
// adds arrayMarker to tell a csr_array from a csr_matrix.
var layoutParts = map[string][]string{
	csr:       {"data", "indices", "indptr", "shape"},
	rowSparse: {"data", "indices", "shape"},
}

// splitPart cuts a name after its last slash.
func splitPart(name string) (folder, part string) {
	at := strings.LastIndex(name, "/") + 1
	return name[:at], name[at:]
}

// joinSparse finds each folder that holds exactly the parts of a sparse layout. It
// replaces those arrays by one sparse tensor, at the position of the first.
func (p *parser) joinSparse() error {
	if len(p.layouts) == 0 {
		return nil
	}
	c := p.container
	folders := p.sparseFolders()
	var tensors []format.Tensor
	joined := map[string]bool{}
	for _, tensor := range c.Tensors {
		folder, _ := splitPart(tensor.Name)
		if parts := folders[folder]; parts == nil {
			tensors = append(tensors, tensor)
		} else if !joined[folder] {
			joined[folder] = true
			sparse, err := p.sparseTensor(folder, parts)
			if err != nil {
				return fmt.Errorf("%s tensor %q: %w", p.layouts[folder], sparse.Name, err)
			}
			tensors = append(tensors, sparse)
		}
	}
	c.Tensors = tensors
	c.Named = len(tensors) != 1 || !joined[""] && !joined["/"]
	c.Skipped = slices.DeleteFunc(c.Skipped, func(s format.Skipped) bool {
		folder, part := splitPart(s.Name)
		return joined[folder] && part == "format"
	})
	return nil
}

// sparseFolders returns the arrays of each sparse folder, by part.
func (p *parser) sparseFolders() map[string]map[string]format.Tensor {
	arrays := map[string]int{}
	for _, member := range p.archive.Members {
		if folder, part := splitPart(member.Name); strings.HasSuffix(part, suffix) && part != arrayMarker {
			arrays[folder]++
		}
	}
	folders := map[string]map[string]format.Tensor{}
	for folder, layout := range p.layouts {
		if wanted, ok := layoutParts[layout]; ok && arrays[folder] == len(wanted)+1 {
			folders[folder] = map[string]format.Tensor{}
		}
	}
	for _, tensor := range p.container.Tensors {
		folder, part := splitPart(tensor.Name)
		if parts := folders[folder]; parts != nil && slices.Contains(layoutParts[p.layouts[folder]], part) {
			parts[part] = tensor
		}
	}
	for folder, parts := range folders {
		if len(parts) != len(layoutParts[p.layouts[folder]]) {
			delete(folders, folder)
		}
	}
	return folders
}

func (p *parser) sparseTensor(folder string, parts map[string]format.Tensor) (tensor format.Tensor, err error) {
	sparse := &format.Sparse{Values: parts["data"], Indices: parts["indices"]}
	if indptr, ok := parts["indptr"]; ok {
		sparse.Indptr = &indptr
	}
	tensor = format.Tensor{Name: strings.TrimSuffix(folder, "/"), DType: sparse.Values.DType, Sparse: sparse}
	if tensor.Name == "" {
		tensor.Name = format.LoneName
	}
	if tensor.Shape, err = p.readShape(parts["shape"]); err != nil {
		return tensor, err
	}
	if _, err := format.ByteSize(tensor.DType, tensor.Shape); err != nil {
		return tensor, err
	}
	if len(tensor.Shape) == 1 && sparse.Indptr != nil {
		// SciPy's csr_array may be a vector, whose columns are then its coordinates.
		sparse.Layout, sparse.Indptr = "coo", nil
	}
	return tensor, checkParts(tensor.Shape, sparse)
}

// readShape returns the elements of shape.npy.
func (p *parser) readShape(stored format.Tensor) ([]int64, error) {
	if len(stored.Shape) != 1 || !isInteger(stored.DType) {
		return nil, bounds.Corruptf("expected shape.npy to be a vector of integers, found %s %v", stored.DType, stored.Shape)
	}
	if err := bounds.Limit(uint64(stored.Shape[0]), format.MaxRank, "axes (rank)"); err != nil {
		return nil, err
	}
	stream, err := p.archive.Open(int(stored.Data.Member - 1))
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	if _, err := io.CopyN(io.Discard, stream, stored.Data.Offset); err != nil {
		return nil, err
	}
	elements := make([]byte, stored.Data.Length)
	if _, err := io.ReadFull(stream, elements); err != nil {
		return nil, err
	}
	// Reading to the end checks the CRC. Nothing else will read this member.
	if _, err := stream.Read(make([]byte, 1)); err != nil && err != io.EOF {
		return nil, err
	}
	shape := []int64{}
	for element := range slices.Chunk(elements, int(stored.DType.Size())) {
		shape = append(shape, decodeSize(element, &stored))
	}
	return shape, nil
}

// decodeSize decodes one element of shape.npy, and may reorder its bytes. The
// result is negative if the element is negative or too large for int64.
func decodeSize(element []byte, of *format.Tensor) int64 {
	if !of.BigEndian {
		slices.Reverse(element)
	}
	if of.DType.Kind() == format.KindInt && element[0] > math.MaxInt8 {
		return -1
	}
	var size int64
	for _, b := range element {
		size = size<<8 | int64(b)
	}
	return size
}

func isInteger(dtype format.DType) bool {
	return dtype.Kind() == format.KindInt || dtype.Kind() == format.KindUint
}

func checkParts(shape []int64, s *format.Sparse) error {
	values := s.Values.Shape
	fits := len(shape) > 0 && len(values) > 0 && isInteger(s.Indices.DType)
	switch {
	case !fits:
	case s.Indptr == nil:
		fits = slices.Equal(values[1:], shape[1:]) && slices.Equal(s.Indices.Shape, values[:1])
	default:
		// With no values, MXNet may leave the row starts out.
		fits = len(shape) == 2 && len(values) == 1 && slices.Equal(s.Indices.Shape, values) && isInteger(s.Indptr.DType) &&
			(values[0] == 0 || slices.Equal(s.Indptr.Shape, []int64{shape[0] + 1}))
	}
	if !fits {
		return bounds.Corruptf("values of shape %v and their indices (%s %v) do not fit the shape %v", values, s.Indices.DType, s.Indices.Shape, shape)
	}
	return nil
}
