package view

import (
	"fmt"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/extent"
)

// Encoding is a way to write a view as a file.
type Encoding uint8

// The encodings.
const (
	Npy Encoding = iota // a NumPy file
	Raw                 // the elements alone, little-endian and in C order
	Txt                 // the values in fixed-width columns
)

// EncodingOf returns the encoding of a file name's extension, given without its dot.
func EncodingOf(ext string) (Encoding, bool) {
	switch ext {
	case "npy":
		return Npy, true
	case "raw":
		return Raw, true
	case "txt":
		return Txt, true
	}
	return 0, false
}

// Size returns the length of the encoded view. It fails if the view cannot have
// that encoding.
func (v View) Size(enc Encoding) (int64, error) {
	switch enc {
	case Npy:
		var room [4 * npyAlignment]byte
		return int64(len(v.appendNpyHeader(room[:0]))) + v.Bytes(), nil
	case Txt:
		return v.textSize()
	default:
		return v.Bytes(), nil
	}
}

// Open returns the encoded view. It reads nothing. The result reads from the
// extents that locate returns, and is valid as long as they are.
func (v View) Open(enc Encoding, locate Locator) (extent.Extent, error) {
	raw, err := v.openRaw(locate)
	if err != nil {
		return extent.Extent{}, err
	}
	switch enc {
	case Npy:
		return extent.Join(extent.Bytes(v.appendNpyHeader(nil)), raw), nil
	case Txt:
		return v.openText(raw)
	default:
		return raw, nil
	}
}

func (v View) openRaw(locate Locator) (extent.Extent, error) {
	if v.Bytes() == 0 {
		return extent.Extent{}, nil
	}
	items, err := v.openSliced(locate)
	if err != nil {
		return extent.Extent{}, err
	}
	from := v.tensor.DType
	if v.needsByteSwap() {
		items = items.converted(from.Size(), cast.Swap(from))
	}
	for _, to := range v.casts {
		convert, err := cast.Between(from, to)
		if err != nil {
			return extent.Extent{}, err
		}
		items, from = items.converted(to.Size(), convert), to
	}
	return items.Extent, nil
}

// openSliced returns the view's items in C order, before any byte swap or cast.
func (v View) openSliced(locate Locator) (array, error) {
	wanted, err := v.box()
	if err != nil {
		return array{}, err
	}
	source, limits := array{size: v.tensor.DType.Size()}, storedLimits
	if v.tensor.Sparse == nil {
		source.Extent = locate(v.tensor.Data)
	} else {
		limits = computedLimits
		if source, err = openDense(v.tensor, locate); err != nil {
			return array{}, err
		}
	}
	first, end := wanted.bounds()
	if end > source.count() {
		return array{}, fmt.Errorf("tensor %q needs %d stored bytes, and has %d: %w", v.tensor.Name, end*source.size, source.Length, format.ErrCorrupt)
	}
	if wanted.contiguous() {
		return array{source.Slice(first*source.size, (end-first)*source.size), source.size}, nil
	}
	return gather(source, wanted, limits), nil
}
