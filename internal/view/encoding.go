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
	t := v.tensor
	switch {
	case v.Bytes() == 0:
		return extent.Extent{}, nil
	case len(t.Chunks) > 0 && t.Quantization == nil:
		return v.openChunked(locate)
	}
	items, err := v.openSliced(locate)
	if err != nil {
		return extent.Extent{}, err
	}
	from, casts := t.DType, v.casts
	if v.dequantizes() {
		from, casts = casts[0], casts[1:]
	} else if isBigEndian(t) && t.Quantization == nil {
		items = items.converted(from.Size(), cast.Swap(from))
	}
	for _, to := range casts {
		convert, err := cast.Between(from, to)
		if err != nil {
			return extent.Extent{}, err
		}
		items, from = items.converted(to.Size(), convert), to
	}
	return items.Extent, nil
}

// openSliced returns the view's items in C order, before any byte swap, and before any
// cast but one that dequantizes.
func (v View) openSliced(locate Locator) (array, error) {
	wanted, err := v.box()
	if err != nil {
		return array{}, err
	}
	source, err := openSource(v.tensor, locate)
	if err == nil && v.dequantizes() {
		source, err = dequantized(v.tensor, source, locate)
	}
	if err != nil {
		return array{}, err
	}
	first, end := wanted.bounds()
	switch {
	case end > source.count():
		return array{}, fmt.Errorf("tensor %q needs %d stored bytes, and has %d: %w", v.tensor.Name, end*source.size, source.Length, format.ErrCorrupt)
	case wanted.contiguous():
		return array{source.Slice(first*source.size, (end-first)*source.size), source.size}, nil
	case v.tensor.Sparse != nil || v.dequantizes():
		return gather(source, wanted, computedLimits), nil
	}
	return gather(source, wanted, storedLimits), nil
}

// openSource returns the items that the strides of a view of t refer to.
func openSource(t *format.Tensor, locate Locator) (array, error) {
	switch {
	case t.Quantization != nil:
		// An element's position in C order tells its channel.
		codes := *t
		codes.Quantization = nil
		raw, err := Of(&codes).openRaw(locate)
		return array{raw, t.DType.Size()}, err
	case t.Sparse != nil:
		return openDense(t, locate)
	}
	return array{locate(t.Data), t.DType.Size()}, nil
}
