package recordio

import (
	"encoding/binary"
	"io"
)

// The image header is a count of labels, a label, and two ids.
const (
	imageHeaderBytes = 24
	labelBytes       = 4
)

// Image is a record that starts with MXNet's image header.
type Image struct {
	// Labels holds one or more little-endian float32.
	Labels Record
	// Picture is usually a JPEG or a PNG, but may be anything.
	Picture Record
}

// Image splits the record into its labels and its picture. ok is false if the
// record is too short for the header and the labels that it declares. The header
// has no signature, so no other check is possible.
func (r Record) Image(file io.ReaderAt) (image Image, ok bool, err error) {
	size := r.Size()
	if size < imageHeaderBytes {
		return Image{}, false, nil
	}
	count, err := r.Slice(0, 4).Read(file)
	if err != nil {
		return Image{}, false, err
	}
	end := imageHeaderBytes + labelBytes*int64(binary.LittleEndian.Uint32(count))
	switch {
	case end > size:
		return Image{}, false, nil
	case end == imageHeaderBytes:
		image.Labels = r.Slice(4, labelBytes)
	default:
		image.Labels = r.Slice(imageHeaderBytes, end-imageHeaderBytes)
	}
	image.Picture = r.Slice(end, size-end)
	return image, true, nil
}
